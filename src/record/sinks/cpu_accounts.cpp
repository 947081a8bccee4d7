#include "record/sinks/cpu_accounts.h"

#include <algorithm>
#include <utility>

namespace pystack {

CpuAccounts::CpuAccounts(const PythonProcess& process, bool is_new) : process_(process) {
  ended_.has_run_python = true;
  read_charges();
  if (!is_new) return;
  for (const auto& [tid, charged] : times_.threads) ended_.owed += charged;
  ended_.owed = times_.process.value_or(ended_.owed);
}

CpuAccounts::Account& CpuAccounts::account_of(Pid tid) {
  const auto found = threads_.find(static_cast<std::uint64_t>(tid));
  return found != threads_.end() ? found.value() : ended_;
}

// False if nothing is known about the time since the last reading.
bool CpuAccounts::read_charges() {
  const bool is_first = !std::exchange(has_baseline_, process_.target().read_cpu_times(times_));
  if (!has_baseline_) return false;
  ++readings_;
  Duration of_live_threads{};
  for (const auto& [tid, charged] : times_.threads) {
    Account& account = threads_[static_cast<std::uint64_t>(tid)];
    // A figure that has shrunk is that of a new thread with the same id.
    const Duration more = is_first ? Duration() : charged >= account.charged ? charged - account.charged : charged;
    account.charged = charged;
    account.owed += more;
    account.reading = readings_;
    of_live_threads += more;
  }
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    const bool has_ended = entry->second.reading != readings_;
    if (has_ended) ended_.owed += entry->second.owed;
    entry = has_ended ? threads_.erase(entry) : std::next(entry);
  }
  // The figures are not of one instant, so this may be below zero. The next reading makes up for that.
  if (times_.process && !is_first) ended_.owed += *times_.process - ended_.charged - of_live_threads;
  ended_.charged = times_.process.value_or(Duration());
  process_.for_each_thread([&](const python::Interpreter& /*interpreter*/, const python::Thread& thread) {
    account_of(thread.tid().value_or(0)).has_run_python = true;
  });
  return !is_first;
}

void CpuAccounts::settle(std::span<Sample* const> samples) {
  if (!read_charges()) return scale_as_before(samples);
  for (const Sample* sample : samples) account_of(sample->subject.tid).sampled += sample->weight;
  for (Sample* sample : samples) {
    Account& account = account_of(sample->subject.tid);
    if (account.sampled != Duration()) {
      // Without a figure for the whole process, the last moments of a thread that has ended are not known.
      const bool is_known = &account != &ended_ || times_.process;
      const Duration owed = std::max(account.owed, Duration());
      account.scale = is_known ? static_cast<double>(owed.count()) / static_cast<double>(account.sampled.count()) : 1;
      account.owed -= owed;
      account.sampled = {};
    }
    account.tags = &account != &ended_ ? sample->tags : kNoTags;
    sample->weight = std::chrono::round<Duration>(sample->weight * account.scale);
  }
}

void CpuAccounts::estimate(std::span<Sample* const> samples) {
  scale_as_before(samples);
  has_baseline_ = false;
}

void CpuAccounts::scale_as_before(std::span<Sample* const> samples) {
  // A scale above one has paid for earlier batches too, and a thread cannot be on a CPU for longer than time passes.
  for (Sample* sample : samples) {
    sample->weight =
        std::chrono::round<Duration>(sample->weight * std::min(account_of(sample->subject.tid).scale, 1.0));
  }
}

void CpuAccounts::take_unsampled(Duration least, std::vector<Unsampled>& unsampled) {
  const auto take = [&](Account& account) {
    if (account.owed < least) return;
    const bool is_sampled = account.has_run_python || account.tags != kNoTags;
    unsampled.push_back(
        {is_sampled ? kNotSampledMarker : kNoPythonMarker, account.tags, std::exchange(account.owed, {})});
  };
  for (auto entry = threads_.begin(); entry != threads_.end(); ++entry) take(entry.value());
  take(ended_);
}

void CpuAccounts::pool_below(Duration least) {
  for (auto entry = threads_.begin(); entry != threads_.end(); ++entry) {
    if (entry->second.owed < least) ended_.owed += std::exchange(entry.value().owed, {});
  }
}

void CpuAccounts::forget_tags() {
  for (auto entry = threads_.begin(); entry != threads_.end(); ++entry) entry.value().tags = kNoTags;
}

}  // namespace pystack
