#include "profile/resident_series.h"

#include <algorithm>

#include "base/integer_map.h"

namespace pystack {
namespace {

using Point = ResidentSeries::Point;

// Of the inner points in each of so many equal stretches of time, only the highest stays.
void thin_out(std::vector<Point>& points) {
  constexpr auto kStretches = static_cast<std::int64_t>(ResidentSeries::kMaxPoints / 2);
  const std::chrono::milliseconds stretch =
      (points.back().time - points.front().time) / kStretches + std::chrono::milliseconds(1);
  std::size_t kept = 2;
  for (std::size_t index = 2; index + 1 < points.size(); ++index) {
    Point& last = points[kept - 1];
    if (points[index].time / stretch != last.time / stretch) {
      points[kept++] = points[index];
    } else if (points[index].bytes > last.bytes) {
      last = points[index];
    }
  }
  points[kept] = points.back();
  points.resize(kept + 1);
}

}  // namespace

void ResidentSeries::add(Point point) {
  const std::size_t count = points.size();
  const bool stays_level =
      count >= 2 && points[count - 1].bytes == point.bytes && points[count - 2].bytes == point.bytes;
  if (stays_level) points.pop_back();
  if (points.size() >= kMaxPoints) thin_out(points);
  points.push_back(point);
}

void append_series(std::vector<ResidentSeries>& into, const std::vector<ResidentSeries>& from,
                   std::chrono::milliseconds offset) {
  IntegerMap<std::size_t> latest;
  for (std::size_t index = 0; index < into.size(); ++index) latest[static_cast<std::uint64_t>(into[index].pid)] = index;
  for (const ResidentSeries& series : from) {
    const auto known = latest.find(static_cast<std::uint64_t>(series.pid));
    const bool goes_on =
        known != latest.end() && into[known->second].points.back().time <= series.points[0].time + offset;
    if (!goes_on && into.size() == ResidentSeries::kMaxInRecording) continue;
    ResidentSeries& ours = goes_on ? into[known->second] : into.emplace_back(ResidentSeries{series.pid});
    for (const auto& [time, bytes] : series.points) ours.add({time + offset, bytes});
  }
}

void keep_series_between(std::vector<ResidentSeries>& all, std::chrono::nanoseconds from,
                         std::chrono::nanoseconds until) {
  const auto first = std::chrono::ceil<std::chrono::milliseconds>(from);
  const auto last = std::chrono::floor<std::chrono::milliseconds>(until);
  for (ResidentSeries& series : all)
    std::erase_if(series.points, [&](const Point& point) { return point.time < first || point.time > last; });
  std::erase_if(all, [](const ResidentSeries& series) { return series.points.empty(); });
}

}  // namespace pystack
