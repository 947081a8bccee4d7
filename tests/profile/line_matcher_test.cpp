#include "profile/compare/line_matcher.h"

#include <random>
#include <set>

#include "catch.h"

namespace pystack {
namespace {

using Numbers = std::vector<int>;

FunctionLines function_at(int first_line, const Numbers& sampled, const Excerpt* text = nullptr) {
  FunctionLines function{{}, first_line, text};
  for (const int number : sampled) function.sampled.push_back({number});
  return function;
}

TEST_CASE("lines move with their function") {
  CHECK(match_lines(function_at(3, {4, 5}), function_at(13, {14, 15})) == Numbers{14, 15});
  CHECK(match_lines(function_at(3, {5, 8}), function_at(13, {14, 15})) == Numbers{15, kNoLine});
}

TEST_CASE("without a first line, lines stay where they fit, and else move with the first sampled one") {
  CHECK(match_lines(function_at(kNoLine, {4, 5, 9}), function_at(kNoLine, {5, 9})) == Numbers{kNoLine, 5, 9});
  CHECK(match_lines(function_at(kNoLine, {4, 5}), function_at(kNoLine, {5, 6})) == Numbers{5, 6});
}

TEST_CASE("a line that is put in does not take the place of another") {
  SECTION("by their text, also where one is edited, and one is no longer sampled") {
    const Excerpt before{{2, "  load()"}, {3, "  parse(1)"}, {4, "  save()"}};
    const Excerpt after{{2, "  check()"}, {3, "    load()"}, {4, "  parse(2)"}, {5, "  save()"}};
    CHECK(match_lines(function_at(1, {2, 3, 4}, &before), function_at(1, {2, 3, 4}, &after)) == Numbers{3, 4, 5});
  }
  SECTION("by what they call") {
    const FunctionLines before{{{2, {10}}, {3}, {4, {11}}, {5, {13}}}, 1};
    const FunctionLines after{{{2, {12}}, {3, {10}}, {4}, {5, {11}, true}, {6, {14}, true}}, 1};
    CHECK(match_lines(before, after) == Numbers{3, 4, 5, kNoLine});
    CHECK(is_guess(before, after));
    CHECK(!is_guess(after, after));
  }
  SECTION("and like lines by their place") {
    const Excerpt before{{2, "spin(1)"}, {3, "spin(1)"}};
    const Excerpt after{{12, "spin(9)"}, {13, "spin(1)"}};
    CHECK(match_lines(function_at(1, {2, 3}, &before), function_at(11, {12, 13}, &after)) == Numbers{12, 13});
  }
}

TEST_CASE("whatever the lines, each gets a sampled number of its own, or none") {
  std::mt19937 random(8);
  const auto function = [&](std::size_t most) {
    FunctionLines lines{{}, random() % 4 == 0 ? INT32_MAX : static_cast<int>(random() % 9)};
    for (std::size_t count = 1 + random() % most; lines.sampled.size() < count;) {
      const int last = lines.sampled.empty() ? 0 : lines.sampled.back().number;
      lines.sampled.push_back({last + 1 + static_cast<int>(random() % 3), {static_cast<FunctionId>(random() % 5)}});
    }
    return lines;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const FunctionLines before = function(trial % 100 == 0 ? 3000 : 12);
    const FunctionLines after = function(trial % 100 == 0 ? 3000 : 12);
    std::set<int> free;
    for (const FunctionLines::Line& line : after.sampled) free.insert(line.number);
    for (const int number : match_lines(before, after)) REQUIRE((number == kNoLine || free.erase(number) == 1));
  }
}

}  // namespace
}  // namespace pystack
