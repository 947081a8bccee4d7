#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "base/address.h"

namespace pystack {

// The resident memory of one process over the time of a recording.
struct ResidentSeries {
  static constexpr std::size_t kMaxPoints = 512;
  static constexpr std::size_t kMaxInRecording = 4096;

  struct Point {
    std::chrono::milliseconds time{};  // Since the start of the recording.
    std::uint64_t bytes = 0;

    bool operator==(const Point&) const = default;
  };

  Pid pid = 0;
  std::vector<Point> points{};  // In the order of time, and never empty.

  // Past `kMaxPoints`, neighbours are merged. The first point, the last and the peak always stay.
  void add(Point point);

  bool operator==(const ResidentSeries&) const = default;
};

// Adds the series of another recording, which began `offset` after ours. One that goes on from a series of the same
// process is joined to it.
void append_series(std::vector<ResidentSeries>& into, const std::vector<ResidentSeries>& from,
                   std::chrono::milliseconds offset);

// Drops the points outside that time.
void keep_series_between(std::vector<ResidentSeries>& all, std::chrono::nanoseconds from,
                         std::chrono::nanoseconds until);

}  // namespace pystack
