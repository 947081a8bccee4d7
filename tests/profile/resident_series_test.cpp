#include "profile/resident_series.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <random>

#include "formats/reading/recording_field.h"
#include "formats/recording_fields.h"

namespace pystack {

using namespace std::chrono_literals;
using Point = ResidentSeries::Point;

TEST_CASE("a long series keeps its ends and its peak, and is read back as it was saved") {
  std::mt19937 random(GENERATE(1U, 2U, 3U));
  Recording saved;
  ResidentSeries& series = saved.resident.emplace_back(ResidentSeries{4242});
  std::vector<Point> all;
  for (std::chrono::milliseconds time{}; all.size() < 20'000; time += std::chrono::milliseconds(random() % 100))
    series.add(all.emplace_back(Point{time, std::uint64_t{random()} << 10}));
  CHECK(series.points.size() <= ResidentSeries::kMaxPoints);
  CHECK(series.points.size() >= ResidentSeries::kMaxPoints / 4);
  CHECK(series.points.front() == all.front());
  CHECK(series.points.back() == all.back());
  CHECK(std::ranges::max(series.points, {}, &Point::bytes) == std::ranges::max(all, {}, &Point::bytes));

  Recording read;
  for (const auto& [key, value] : recording_fields(saved)) input::read_recording_field(read, key, value);
  CHECK(read.resident == saved.resident);
}

TEST_CASE("a level stretch is two points") {
  ResidentSeries series;
  for (const auto time : {0ms, 1ms, 2ms, 3ms}) series.add({time, 7});
  CHECK(series.points == std::vector<Point>{{0ms, 7}, {3ms, 7}});
}

TEST_CASE("a damaged series is refused") {
  Recording recording;
  const std::string text =
      GENERATE("", "42", "42 5", "42 5:", "42 5:1 4:1", "42 -1:1", "42 1:99999999999999999999", "x 1:1");
  CHECK_THROWS(input::read_recording_field(recording, "resident.1", text));
}

TEST_CASE("the periods of one process join, and processes of two hosts with one pid do not") {
  std::vector<ResidentSeries> all{{7, {{0ms, 1}, {10ms, 2}}}};
  append_series(all, {{7, {{0ms, 3}}}}, 10ms);
  append_series(all, {{7, {{0ms, 9}}}}, 5ms);
  CHECK(all == std::vector<ResidentSeries>{{7, {{0ms, 1}, {10ms, 2}, {10ms, 3}}}, {7, {{5ms, 9}}}});
  keep_series_between(all, 6ms, std::chrono::nanoseconds::max());
  CHECK(all == std::vector<ResidentSeries>{{7, {{10ms, 2}, {10ms, 3}}}});
}

}  // namespace pystack
