#include "record/stacks/thread_source.h"

#include <algorithm>
#include <tuple>

namespace pystack {
namespace {

Sample sample_of(python::Interpreter& interpreter, const python::Thread& thread) {
  const Subject subject{Subject::Kind::PythonThread, thread.tid().value_or(0), &interpreter, &thread};
  return {thread.stack(), kNoTags, {}, {thread.quality()}, subject};
}

}  // namespace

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

Read<void> ThreadSource::read(std::vector<Sample>& samples) {
  TRY(read_python_stacks(process_, blocking_, profile_.recording));
  if (!update(samples)) {
    samples.clear();
    list(samples);
  }
  revision_ = process_.runtime().revision();
  return {};
}

// With hundreds of parked threads, to visit each would be much of a tick. So this renews only the samples of those
// that were copied. False if it takes more than that.
bool ThreadSource::update(std::vector<Sample>& samples) const {
  const python::Runtime& runtime = process_.runtime();
  if (runtime.interpreters().size() != 1 || !runtime.has_changed_only_batch(revision_)) return false;
  python::Interpreter& interpreter = *runtime.interpreters().front();
  if (samples.size() != interpreter.members().size() || process_.target().has_ended(main_thread_)) return false;
  auto sample = samples.rbegin();
  for (const python::Interpreter::Member& member : interpreter.members()) {
    if (member.is_in_batch ? !member.thread->tid() : sample->subject.thread != member.thread.get()) return false;
    if (member.is_in_batch) *sample = sample_of(interpreter, *member.thread);
    ++sample;
  }
  return true;
}

void ThreadSource::list(std::vector<Sample>& samples) {
  const std::size_t first = samples.size();
  const bool has_main_ended = process_.target().has_ended(main_thread_);
  process_.for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
    if (!has_main_ended || thread.tid() != main_thread_) samples.push_back(sample_of(interpreter, thread));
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
