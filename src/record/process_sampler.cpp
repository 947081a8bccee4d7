#include "record/process_sampler.h"

#include <algorithm>

#include "record/stacks/native_source.h"
#include "record/stacks/task_source.h"

namespace pystack {
namespace {

// No new Python gets from its exec to its first frame in less.
constexpr Duration kExecCheckPeriod = std::chrono::milliseconds(2);

std::unique_ptr<SampleSource> other_source(PythonProcess& process, const ProcessSampler::Context& context) {
  const RecorderOptions& options = context.options;
  if (context.native_frames != nullptr) {
    return std::make_unique<NativeSource>(process, options.mode, *context.native_frames, context.profile.stacks);
  }
  if (options.tasks) return std::make_unique<TaskSource>(process, context.clock, options.blocking, context.profile);
  return nullptr;
}

std::uint64_t digest_of(std::span<const Sample> samples) {
  std::uint64_t digest = 0;
  for (const Sample& sample : samples)
    digest = MixingHash()(digest + pair_key(sample.stack, static_cast<std::uint32_t>(sample.subject.tid)));
  return digest;
}

// Whether another read of the same memory might give a better stack.
bool may_improve(const Sample& sample) {
  const python::Quality python = sample.quality.python;
  return python != python::Quality::Whole && python != python::Quality::Broken;
}

// Those that a read counts by itself, since they are of no one sample.
std::uint64_t losses_in(const Recording& recording) {
  return recording.lost + recording.lost_tasks + recording.unpaused;
}

}  // namespace

ProcessSampler::ProcessSampler(PythonProcess& process, const Context& context)
    : process_(process),
      context_(context),
      threads_(process, context.options.blocking, context.profile),
      other_source_(other_source(process, context)),
      cpu_filter_(process.target(), context.native_frames != nullptr
                                        ? NativeProcess::pauses(process.target(), context.options.native->pausing)
                                        : context.options.blocking) {
  // If this fails, so will the first tick.
  if (process.sample() && other_source_) other_source_->prepare(context.clock);
  tag_readers_ = tag_readers({process, context.options, context.profile, context.tag_values, context.calls});
}

void ProcessSampler::weigh(Duration weight) {
  const auto keep_if = [&](auto is_kept) {
    for (Sample& sample : samples_) sample.weight = is_kept(sample) ? weight : Duration();
  };
  if (context_.options.mode == Mode::Cpu) {
    std::size_t threads = context_.options.tasks ? 0 : samples_.size();
    for (const auto& interpreter : process_.runtime().interpreters())
      threads = std::max(threads, interpreter->members().size());
    cpu_filter_.begin_tick(threads);
    keep_if([&](const Sample& sample) { return cpu_filter_.is_on_cpu(sample); });
  } else if (context_.options.mode == Mode::Gil) {
    keep_if([](const Sample& sample) { return sample.subject.runs_python(); });
  } else {
    keep_if([](const Sample& /*sample*/) { return true; });
  }
}

// A thread's CPU time is shared out among its samples, so the time of the event loop itself needs samples too. These
// have no stack, and so stay out of the profile.
void ProcessSampler::add_time_outside_tasks(std::size_t first_thread, Duration weight) {
  for (std::size_t index = first_thread, end = samples_.size(); index < end; ++index) {
    Subject subject = samples_[index].subject;
    const auto is_its_task = [&](const Sample& task) {
      return task.subject.tid == subject.tid && !task.subject.is_suspended;
    };
    const std::span<const Sample> tasks(samples_.data(), first_thread);
    if (!cpu_filter_.is_on_cpu(samples_[index]) || std::any_of(tasks.begin(), tasks.end(), is_its_task)) continue;
    subject.kind = Subject::Kind::Task;
    samples_.push_back({kEmptyStack, kNoTags, weight, {}, subject});
  }
}

Read<void> ProcessSampler::read(const Tick& tick) {
  if (other_source_) samples_.clear();
  for (const auto& reader : tag_readers_) reader->before_read();
  TRY(other_source_ ? other_source_->read(tick.now, samples_) : threads_.read(samples_));
  if (tick.now >= next_exec_check_) {
    if (process_.target().was_replaced()) return fail(Fault::Unmapped);
    next_exec_check_ = tick.now + kExecCheckPeriod;
  }
  weigh(tick.weight());

  const bool is_cpu_of_tasks = context_.options.tasks && context_.options.mode == Mode::Cpu;
  // A `NativeSource` skips the threads that the mode leaves out, though their calls go on.
  const bool times_calls =
      context_.options.native && context_.options.reads_states && context_.options.mode != Mode::Wall;
  if (other_source_ && (context_.lists_all_threads || is_cpu_of_tasks || times_calls)) {
    const std::size_t first_thread = samples_.size();
    threads_.list(samples_);
    if (is_cpu_of_tasks) add_time_outside_tasks(first_thread, tick.weight());
  }

  if (context_.options.reads_states) {
    for (Sample& sample : samples_) sample.tags = kNoTags;
  }
  for (const auto& reader : tag_readers_) reader->add_tags(samples_);
  for (const auto& interpreter : process_.runtime().interpreters()) {
    if (interpreter->lacks_threads()) ++context_.profile.recording.lost;
  }
  return {};
}

// Some checks are not made at every read, and some findings take a second one. So samples may be repeated only once
// two reads in a row agree, and every check has had its turn since the process last ran.
Read<void> ProcessSampler::read_and_watch(const Tick& tick) {
  idle_tracker_.before_copy();
  const bool has_slept = idle_tracker_.repeats_copy();
  if (!has_slept) {
    read_before_sleep_ = last_read_;
    asleep_since_ = tick.now;
  }
  const std::uint64_t losses = losses_in(context_.profile.recording);
  TRY(read(tick));
  last_read_ = context_.clock.now();

  const std::uint64_t digest = digest_of(samples_);
  const bool is_as_before = std::exchange(digest_, digest) == digest;
  may_repeat_ = is_as_before && tick.now - read_before_sleep_ >= kExecCheckPeriod &&
                losses == losses_in(context_.profile.recording) &&
                std::none_of(samples_.begin(), samples_.end(), may_improve) &&
                (!other_source_ || other_source_->has_caught_up(asleep_since_));
  if (has_slept) {
    idle_tracker_.note_skipped();  // This read does not speak against the watch.
  } else {
    idle_tracker_.note_stack(process_.target(), Target::kAllThreads, is_as_before);
  }
  return {};
}

void ProcessSampler::repeat(Duration weight) {
  idle_tracker_.note_skipped();
  if (context_.options.mode == Mode::Cpu) weight = {};
  for (Sample& sample : samples_) {
    if (sample.weight != Duration()) sample.weight = weight;
  }
}

Read<std::span<const Sample>> ProcessSampler::sample(const Tick& tick) {
  const bool has_slept = may_repeat_ && idle_tracker_.has_slept();
  if (has_slept) {
    repeat(tick.weight());
  } else {
    // A `NativeSource` asks the kernel by itself which threads have run.
    TRY(context_.options.subprocesses && !context_.options.native ? read_and_watch(tick) : read(tick));
  }
  for (const auto& reader : tag_readers_) reader->after_tick(context_.clock, tick.now, has_slept);
  return samples_;
}

}  // namespace pystack
