#include "record/stacks/thread_source.h"

#include <algorithm>
#include <tuple>

namespace pystack {

Read<void> read_python_stacks(PythonProcess& process, bool blocking, Recording& recording,
                              const Target::PausedAction& then) {
  if (blocking) {
    TRY_SET(const bool was_paused, process.sample_paused(then));
    if (!was_paused) ++recording.unpaused;
    return {};
  }
  TRY(process.sample());
  if (then) then({});
  return {};
}

Read<void> ThreadSource::read(Instant /*now*/, std::vector<Sample>& samples) {
  TRY(read_python_stacks(process_, blocking_, profile_.recording));
  list(samples);
  return {};
}

void ThreadSource::list(std::vector<Sample>& samples) {
  const std::size_t first = samples.size();
  process_.for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
    const Pid tid = thread.tid().value_or(0);
    if (process_.target().has_ended(tid)) return;
    Sample& sample = samples.emplace_back();
    sample.stack = thread.stack();
    sample.quality.python = thread.quality();
    sample.subject = {Subject::Kind::PythonThread, tid, &interpreter, &thread};
  });
  if (process_.runtime().interpreters().size() > 1) join_interpreters(samples, first);
  if (const auto& exiting = process_.runtime().exiting_thread()) {
    samples.push_back({exiting->stack, kNoTags, {}, {}, {Subject::Kind::PythonThread, exiting->tid}});
  }
}

// A thread that has called into a subinterpreter has a `PyThreadState` in each interpreter, but only one stack.
void ThreadSource::join_interpreters(std::vector<Sample>& samples, std::size_t first) {
  // The C stack grows down, so the state that was entered first has the entry frame with the highest address.
  const auto order = [](const Sample& sample) {
    const python::Thread& thread = *sample.subject.thread;
    return std::tuple(thread.state().ident, ~thread.chain().outermost_entry(), sample.subject.interpreter->id());
  };
  std::sort(samples.begin() + static_cast<std::ptrdiff_t>(first), samples.end(),
            [&](const Sample& a, const Sample& b) { return order(a) < order(b); });
  std::size_t end = first;
  for (std::size_t index = first; index < samples.size(); ++index) {
    const Sample inner = samples[index];
    if (end == first || samples[end - 1].subject.thread->state().ident != inner.subject.thread->state().ident) {
      samples[end++] = inner;
      continue;
    }
    Sample& outer = samples[end - 1];
    outer.quality.python = std::max(outer.quality.python, inner.quality.python);
    if (inner.subject.runs_python()) outer.subject = inner.subject;
    if (inner.stack == kEmptyStack) continue;
    StackId& joined = joined_[pair_key(outer.stack, inner.stack)];
    if (joined == kEmptyStack) {
      joined = outer.stack;
      for (const FrameId frame : profile_.stacks.frames_of(inner.stack)) joined = profile_.stacks.push(joined, frame);
    }
    outer.stack = joined;
    if (!outer.subject.runs_python()) outer.subject = inner.subject;
  }
  samples.resize(end);
}

}  // namespace pystack
