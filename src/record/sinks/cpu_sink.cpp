#include "record/sinks/cpu_sink.h"

#include <algorithm>

#include "profile/threads.h"

namespace pystack {
namespace {

// A thread that has been on a CPU for so many ticks, and was never found there, is one that we do not sample.
constexpr int kTicksToBeSeen = 20;

// The kernel's figures for a process and for its threads may differ by about this much, being of different instants.
constexpr Duration kLeastUnsampled = std::chrono::milliseconds(20);

}  // namespace

void CpuSink::begin(const PythonProcess& process, bool is_new) {
  processes_.try_emplace(process.target().pid(), process, is_new);
}

void CpuSink::begin_tick(const Tick& tick) {
  if (tick.hole != Duration()) {
    // What the kernel charged during the hole is nobody's, and cannot be told from what it charged just before.
    for (auto& [pid, process] : processes_) process.accounts.estimate(take_held(process));
    pass_on();
    for (auto& [pid, process] : processes_) process.accounts.settle({});
  } else {
    budget_.run_if_due(clock_, tick.now, [&] { flush(); });
  }
  ticks_.push_back({tick, samples_.size()});
}

void CpuSink::add(const Tick& /*tick*/, const PythonProcess& process, std::span<const Sample> samples) {
  Process& known = processes_.at(process.target().pid());
  for (const Sample& sample : samples) {
    if (sample.weight == Duration()) continue;
    known.held.push_back(samples_.size());
    samples_.push_back(sample);
  }
}

std::span<Sample* const> CpuSink::take_held(Process& process) {
  batch_.clear();
  for (const std::size_t index : process.held) batch_.push_back(&samples_[index]);
  process.held.clear();
  return batch_;
}

void CpuSink::take_unsampled(Pid pid, Process& process, Duration least) {
  const std::size_t first = unsampled_.size();
  process.accounts.take_unsampled(least, unsampled_);
  // A profile of tasks has only the time of tasks.
  if (options_.tasks) unsampled_.resize(first);
  for (CpuAccounts::Unsampled& next : std::span(unsampled_).subspan(first)) {
    // These are the tags of the thread's last sample, of which only those of the thread hold for other times.
    next.tags = thread_tags_in(tags_, next.tags);
    if (next.tags == kNoTags && options_.tells_threads_apart) next.tags = tags_for(tags_, {pid});
    if (options_.reads_states) next.tags = tags_.with(next.tags, kStateTag, state_name(State::Cpu));
  }
}

void CpuSink::remove(const PythonProcess& process) {
  const auto found = processes_.find(process.target().pid());
  if (found == processes_.end()) return;
  found->second.accounts.settle(take_held(found->second));
  // Less than a tick would not have been seen, and would round to nothing in a collapsed file.
  const Duration least = std::clamp<Duration>(tick_length_, std::chrono::milliseconds(1), kLeastUnsampled);
  found->second.accounts.pool_below(least);
  take_unsampled(found->first, found->second, least);
  processes_.erase(found);
}

void CpuSink::flush() {
  if (!ticks_.empty()) {
    tick_length_ = (ticks_.back().tick.until - ticks_.front().tick.from) / static_cast<Duration::rep>(ticks_.size());
    for (auto& [pid, process] : processes_) {
      process.accounts.settle(take_held(process));
      take_unsampled(pid, process, std::max(kTicksToBeSeen * tick_length_, kLeastUnsampled));
    }
  }
  pass_on();
}

void CpuSink::pass_on() {
  for (std::size_t index = 0; index < ticks_.size(); ++index) {
    next_.begin_tick(ticks_[index].tick);
    const std::size_t end = index + 1 < ticks_.size() ? ticks_[index + 1].first_sample : samples_.size();
    for (std::size_t place = ticks_[index].first_sample; place < end; ++place) {
      const Sample& sample = samples_[place];
      next_.add(sample);
      // The thread was on a CPU, and its stack was lost or had no frames yet.
      if (sample.stack == kEmptyStack && sample.weight != Duration() && !options_.tasks) {
        next_.add_unsampled(CpuAccounts::kNotSampledMarker, sample.tags, sample.weight);
      }
    }
    pass_on_unsampled(ticks_.size() - index);
  }
  ticks_.clear();
  samples_.clear();
  if (next_.has_tick()) pass_on_unsampled(1);
}

// The time that no sample stands for is spread evenly over the batch.
void CpuSink::pass_on_unsampled(std::size_t ticks_left) {
  for (CpuAccounts::Unsampled& next : unsampled_) {
    const Duration part = next.time / static_cast<Duration::rep>(ticks_left);
    if (part != Duration()) next_.add_unsampled(next.marker, next.tags, part);
    next.time -= part;
  }
  if (ticks_left == 1) unsampled_.clear();
}

void CpuSink::change_tables(const StackTable& /*old*/, StackTable& /*fresh*/) {
  for (auto& [pid, process] : processes_) process.accounts.forget_tags();
  for (CpuAccounts::Unsampled& next : unsampled_) next.tags = kNoTags;
}

}  // namespace pystack
