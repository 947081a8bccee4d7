#include "record/cpu_filter.h"

#include <algorithm>

namespace pystack {
namespace {

// A thread that was active so lately may only be waiting for its next turn on a CPU.
constexpr std::size_t kTicksUntilIdle = 50;

}  // namespace

void CpuFilter::begin_tick(std::size_t threads) {
  if (seen_.size() > 2 * threads + kIdleAskedPerTick) seen_.clear();  // Most of those have ended.
  turns_ = std::max<std::size_t>((threads + kIdleAskedPerTick - 1) / kIdleAskedPerTick, 1);
  position_ = 0;
  ++tick_;
}

bool CpuFilter::is_on_cpu(const Sample& sample) {
  const Subject& subject = sample.subject;
  if (subject.is_suspended) return false;
  if (subject.tid == 0) return subject.runs_python();
  Seen& seen = seen_[static_cast<std::uint64_t>(subject.tid)];
  if (seen.last_asked == tick_) return seen.is_on_cpu;
  const bool in_turn = (++position_ + tick_) % turns_ == 0;
  const bool is_idle = seen.last_active == 0 || tick_ - seen.last_active > kTicksUntilIdle;
  if (!in_turn && is_idle && seen.stack == sample.stack && !subject.runs_python()) return false;

  // The sampler preempts whatever runs on its own CPU, so that thread counts as running. One that was woken still has
  // the stack of its wait, where it has used no CPU. One that another program preempted tends to stand at the system
  // call that woke that program, and would overstate it. After a pause, these cannot be told apart.
  const CpuState state = target_.cpu_state(subject.tid);
  const bool is_on_cpu = state == CpuState::Running || state == CpuState::Preempted ||
                         (state == CpuState::Queued && pauses_) ||
                         (state == CpuState::PreemptedOrWoken && (subject.runs_python() || pauses_)) ||
                         (state == CpuState::Woken && pauses_ && (subject.runs_python() || seen.is_on_cpu));
  seen = {sample.stack, is_on_cpu ? tick_ : seen.last_active, tick_, is_on_cpu};
  return is_on_cpu;
}

}  // namespace pystack
