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

}  // namespace

ProcessSampler::ProcessSampler(PythonProcess& process, const Context& context)
    : process_(process),
      context_(context),
      threads_(process, context.options.blocking, context.profile),
      other_source_(other_source(process, context)),
      cpu_filter_(process.target(), context.options.native
                                        ? NativeProcess::pauses(process.target(), context.options.native->pausing)
                                        : context.options.blocking),
      tag_readers_(context.options.read_tags ? tag_readers(process, context.profile.tags) : TagReaders()) {
  // If this fails, so will the first tick.
  if (process.sample() && other_source_) other_source_->prepare(context.clock);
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

Read<std::span<const Sample>> ProcessSampler::sample(const Tick& tick) {
  samples_.clear();
  TRY(other_source_ ? other_source_->read(tick.now, samples_) : threads_.read(tick.now, samples_));
  if (tick.now >= next_exec_check_) {
    if (process_.target().was_replaced()) return fail(Fault::Unmapped);
    next_exec_check_ = tick.now + kExecCheckPeriod;
  }
  weigh(tick.weight());

  const bool is_cpu_of_tasks = context_.options.tasks && context_.options.mode == Mode::Cpu;
  if (other_source_ && (context_.lists_all_threads || is_cpu_of_tasks)) {
    const std::size_t first_thread = samples_.size();
    threads_.list(samples_);
    if (is_cpu_of_tasks) add_time_outside_tasks(first_thread, tick.weight());
  }

  for (const auto& reader : tag_readers_) {
    for (Sample& sample : samples_) {
      if (sample.weight != Duration() || context_.lists_all_threads) sample.tags = reader->add_tags(sample);
    }
    reader->after_tick(context_.clock, tick.now);
  }
  for (const auto& interpreter : process_.runtime().interpreters()) {
    if (interpreter->lacks_threads()) ++context_.profile.recording.lost;
  }
  return samples_;
}

}  // namespace pystack
