#include "record/process_recorder.h"

#include <algorithm>

namespace pystack {
namespace {

// No new Python gets from its exec to its first frame in less.
constexpr Duration kExecCheckPeriod = std::chrono::milliseconds(2);

}  // namespace

ProcessRecorder::ProcessRecorder(std::unique_ptr<PythonProcess> process, const SamplerOptions& options,
                                 Profile& profile, NativeFrames* native_frames)
    : process_(std::move(process)),
      options_(options),
      profile_(profile),
      roster_(*process_, profile),
      task_stacks_(*process_, profile) {
  if (native_frames != nullptr) native_.emplace(*process_, options.mode, *native_frames, profile.stacks);
  if (!options.stall_limit) return;
  const auto period = std::chrono::duration_cast<Duration>(std::chrono::duration<double>(1 / options.rate));
  stall_watch_.emplace(*process_, *options.stall_limit, period, options.report_stall);
}

bool ProcessRecorder::is_wanted(const python::Interpreter& interpreter, const python::Thread& thread) {
  switch (options_.mode) {
    case Mode::Cpu: return cpu_filter_.is_running(*process_, interpreter, thread);
    case Mode::Gil: return interpreter.runs_python(thread);
    case Mode::Wall:
    case Mode::Unstated: break;
  }
  return true;
}

// A thread that has called into another interpreter has a state in each, and one stack.
void ProcessRecorder::join_interpreters() {
  // The C stack grows down, so the state that was entered first has the highest entry.
  std::stable_sort(samples_.begin(), samples_.end(), [](const Sample& a, const Sample& b) {
    return a.thread->chain().outermost_entry() > b.thread->chain().outermost_entry();
  });
  sample_of_thread_.clear();
  for (std::size_t index = 0; index < samples_.size(); ++index) {
    Sample& inner = samples_[index];
    if (inner.stack == kEmptyStack) continue;
    const auto [entry, first] = sample_of_thread_.try_emplace(inner.thread->state().ident, index);
    if (first) continue;
    Sample& outer = samples_[entry->second];
    StackId& joined = joined_[pair_key(outer.stack, inner.stack)];
    if (joined == kEmptyStack) {
      joined = outer.stack;
      for (const FrameId frame : profile_.stacks.frames_of(inner.stack)) joined = profile_.stacks.push(joined, frame);
    }
    outer.stack = joined;
    outer.wanted = std::exchange(inner.wanted, false) || outer.wanted;
  }
}

void ProcessRecorder::note_quality(python::Quality quality) {
  Recording& recording = profile_.recording;
  switch (quality) {
    case python::Quality::Lost: ++recording.lost; break;
    case python::Quality::Broken: ++recording.broken; break;
    case python::Quality::Unfinished: ++recording.unfinished; break;
    case python::Quality::Whole: break;
  }
}

void ProcessRecorder::count(const NativeSample& sample) {
  note_quality(sample.quality);
  if (sample.stack == kEmptyStack) return;
  Recording& recording = profile_.recording;
  recording.native_missed += sample.is_missed ? 1 : 0;
  recording.native_broken += sample.is_broken ? 1 : 0;
  recording.native_scanned += sample.is_scanned ? 1 : 0;
  ThreadIndex thread = kAnyThread;
  if (options_.tell_threads_apart) {
    thread = sample.state != nullptr ? roster_.index_of(*sample.state)
                                     : roster_.index_of(sample.tid, *target().native_view());
  }
  profile_.add(thread, sample.stack, 1);
}

void ProcessRecorder::count(const Sample& sample) {
  note_quality(sample.thread->quality());
  if (sample.stack == kEmptyStack) return;
  profile_.add(options_.tell_threads_apart ? roster_.index_of(*sample.thread) : kAnyThread, sample.stack, 1);
}

void ProcessRecorder::count_threads() {
  samples_.clear();
  process_->for_each_thread([&](const python::Interpreter& interpreter, const python::Thread& thread) {
    if (has_ended(thread)) return;
    samples_.push_back({&thread, thread.stack(), is_wanted(interpreter, thread)});
  });
  if (process_->runtime().interpreters().size() > 1) join_interpreters();
  for (const Sample& sample : samples_) {
    if (sample.wanted) count(sample);
  }
}

void ProcessRecorder::count_tasks(const Clock& clock, Instant now) {
  task_stacks_.count_all(
      clock, now,
      [&](const python::Interpreter& interpreter, const python::Thread* thread, StackId stack, bool is_running) {
        if (options_.mode != Mode::Wall && !(is_running && is_wanted(interpreter, *thread))) return;
        if (is_running && thread != nullptr && has_ended(*thread)) return;
        profile_.add(options_.tell_threads_apart && thread != nullptr ? roster_.index_of(*thread) : kAnyThread, stack,
                     1);
      });
}

void ProcessRecorder::finish() {
  if (stall_watch_) stall_watch_->finish();
}

Read<void> ProcessRecorder::tick(const Clock& clock, Instant now) {
  const auto read_tasks = [&](std::span<const Pid> /*paused*/ = {}) {
    if (options_.tasks) task_stacks_.read();
  };
  std::span<const NativeSample> native_samples;
  if (native_) {
    TRY_SET(native_samples, native_->sample());
  } else if (options_.blocking) {
    TRY_SET(const bool paused, process_->sample_paused(read_tasks));
    if (!paused) ++profile_.recording.unpaused;
  } else {
    TRY(process_->sample());
    read_tasks();
  }
  if (now >= next_check_) {
    if (target().was_replaced()) return fail(Fault::Unmapped);
    next_check_ = now + kExecCheckPeriod;
  }

  if (native_) {
    for (const NativeSample& sample : native_samples) count(sample);
  } else {
    if (options_.mode == Mode::Cpu) cpu_filter_.begin_tick(*process_);
    options_.tasks ? count_tasks(clock, now) : count_threads();
  }
  if (stall_watch_) stall_watch_->observe(now);
  const auto& interpreters = process_->runtime().interpreters();
  for (const auto& interpreter : interpreters) profile_.recording.lost += interpreter->lacks_threads() ? 1 : 0;
  if (options_.tell_threads_apart) roster_.update_names(clock, now);
  return {};
}

}  // namespace pystack
