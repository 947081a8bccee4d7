#include "record/sinks/resident_sink.h"

namespace pystack {

void ResidentSink::note(const PythonProcess& process) {
  Target& target = process.target();
  const std::optional<ResidentSize> size = target.resident_size();
  if (!size) return;
  std::vector<ResidentSeries>& all = recording_.resident;
  const auto pid = static_cast<std::uint64_t>(target.pid());
  if (!series_of_.contains(pid)) {
    if (all.size() == ResidentSeries::kMaxInRecording) {
      recording_.warnings.insert("resident memory was kept for only 4,096 processes. Record in parts with --rotate.");
      return;
    }
    series_of_[pid] = all.size();
    all.push_back({target.pid()});
  } else if (process.is_tearing_down() && size->total < all[series_of_[pid]].points.back().bytes) {
    return;
  }
  const Duration time = std::max(clock_.now() - origin_, Duration());
  all[series_of_[pid]].add({std::chrono::floor<std::chrono::milliseconds>(time), size->total});
}

void ResidentSink::begin(const PythonProcess& process, bool /*is_new*/) {
  processes_.push_back(&process);
  note(process);
}

void ResidentSink::begin_period(Instant origin) {
  origin_ = origin;
  series_of_.clear();
}

void ResidentSink::begin_tick(const Tick& tick) {
  budget_.run_if_due(clock_, tick.now, [&] {
    for (const PythonProcess* process : processes_) note(*process);
  });
}

void ResidentSink::remove(const PythonProcess& process) {
  if (std::erase(processes_, &process) > 0 && !process.target().was_replaced()) note(process);
}

}  // namespace pystack
