#include "record/tags/thread_probe.h"

#include <utility>

namespace pystack {
namespace {

using Finding = ThreadProbe::Finding;

constexpr std::uint32_t kTicksOfSuspicion = 50;
constexpr std::size_t kMaxKnownWaits = 256;

}  // namespace

// The sampler preempts whatever runs on its own CPU, so that thread counts as running.
Finding ThreadProbe::ask_which_cpu(bool runs_python) {
  const CpuState state = target_.cpu_state(tid_);
  const bool is_on_cpu = state == CpuState::Running || state == CpuState::Preempted ||
                         (state == CpuState::PreemptedOrWoken && runs_python);
  return is_on_cpu ? Finding::OnCpu : Finding::InQueue;
}

Finding ThreadProbe::find_with_watch(Evidence evidence) {
  if (!counter_) return Finding::OnCpu;
  if (has_slept_ && last_ == Finding::InQueue) return Finding::InQueue;
  const bool is_known = has_slept_ && last_ == Finding::Blocked;
  switch (watch_->departure()) {
    case CpuState::Preempted: return Finding::OnCpu;
    case CpuState::Queued: return Finding::InQueue;
    case CpuState::PreemptedOrWoken: return ask_which_cpu(evidence.runs_python);
    default: break;
  }
  const std::uint64_t key = watch_->wait_key();
  const auto seen = ticks_under_suspicion_ > 0 || evidence.has_turn ? known_waits_.end() : known_waits_.find(key);
  if (seen == known_waits_.end()) return ask_about_wait(evidence, is_known, key);
  wait_ = seen->second;
  return is_known ? Finding::AsBefore : Finding::Blocked;
}

Finding ThreadProbe::ask_about_wait(Evidence evidence, bool is_known, std::uint64_t key) {
  KernelWait wait = target_.poll_wait(tid_);
  const bool has_run = watch_->run_counter() != counter_;
  if (has_run && evidence.runs_python) return Finding::OnCpu;
  if (has_run && is_known) return Finding::AsBefore;
  if (wait.kind == KernelWait::Kind::None) {
    if (is_known || (!has_run && known_waits_.contains(key))) ticks_under_suspicion_ = kTicksOfSuspicion;
    return has_run ? Finding::JustWoken : Finding::InQueue;
  }
  if (is_known) return Finding::AsBefore;
  if (known_waits_.size() == kMaxKnownWaits) known_waits_.clear();
  if (key != 0 && !has_run && !wait.call.empty()) known_waits_[key] = wait;
  wait_ = std::move(wait);
  return Finding::Blocked;
}

Finding ThreadProbe::find_without_watch(Evidence evidence) {
  const bool is_known = last_ == Finding::Blocked && !evidence.may_have_moved;
  if (is_known && ticks_under_suspicion_ == 0 && !evidence.has_turn) return Finding::AsBefore;
  KernelWait wait = target_.poll_wait(tid_);
  if (wait.kind == KernelWait::Kind::Unknown && target_.is_running(tid_)) wait.kind = KernelWait::Kind::None;
  const bool is_same = wait == wait_;
  if (is_known && is_same) return Finding::AsBefore;
  if (is_known) ticks_under_suspicion_ = kTicksOfSuspicion;
  wait_ = std::move(wait);
  if (wait_.kind == KernelWait::Kind::None) return ask_which_cpu(evidence.runs_python);
  // It has most likely let go of the GIL and fallen asleep since its stack was read. Only the next tick can show that
  // it sleeps with the GIL.
  return evidence.runs_python && !is_same ? Finding::OnCpu : Finding::Blocked;
}

Finding ThreadProbe::find(Evidence evidence) {
  const Finding finding = is_watched_ ? find_with_watch(evidence) : find_without_watch(evidence);
  if (finding != Finding::AsBefore) last_ = finding;
  ticks_asleep_ = finding == Finding::AsBefore ? ticks_asleep_ + 1 : 0;
  if (ticks_under_suspicion_ > 0) --ticks_under_suspicion_;
  return finding;
}

}  // namespace pystack
