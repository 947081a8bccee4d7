#include "top/view.h"

#include <random>

#include "base/text.h"
#include "catch.h"
#include "fixtures/profiles.h"
#include "top/screen.h"

namespace pystack::top {
namespace {

void let_pass(Profile& profile, std::uint64_t ticks) {
  profile.recording.rate = 100;
  profile.recording.ticks += ticks;
  profile.recording.seconds += static_cast<double>(ticks) / 100;
}

TEST_CASE("shares are of the last interval, times of the whole run, and recursion counts once") {
  Profile profile;
  profile.recording.rate = 100;
  View view({});
  test::add_samples(profile, {kNoTags, test::stack_of(profile, {{"main", 2}, {"load", 5}})}, 300);
  let_pass(profile, 300);
  view.update(profile, {});
  test::add_samples(profile, {kNoTags, test::stack_of(profile, {{"main", 3}, {"walk", 8}, {"walk", 8}, {"walk", 9}})},
                    75);
  test::add_samples(profile, {kNoTags, test::stack_of(profile, {{"main", 3}})}, 25);
  let_pass(profile, 100);
  view.update(profile, {});
  CHECK(view.scene().recent_rate == 100);
  CHECK_THAT(plain_snapshot(view.scene(), 9), contains("   *own   total   own-time   total-time  function\n"
                                                       "  75.0%   75.0%     0.75 s       0.75 s  walk (app.py:1)\n"
                                                       "  25.0%  100.0%     0.25 s       4.00 s  main (app.py:1)\n"
                                                       "   0.0%    0.0%     3.00 s       3.00 s  load (app.py:1)\n"));
  view.press("l2", 9);
  CHECK_THAT(plain_snapshot(view.scene(), 9), contains("  25.0%  100.0%     0.25 s       1.00 s  main (app.py:3)\n"
                                                       "  75.0%   75.0%     0.75 s       0.75 s  walk (app.py:9)\n"
                                                       "   0.0%   75.0%     0.00 s       0.75 s  walk (app.py:8)\n"));
  view.press("\x1b[6~\x1b[6~\x1bOA", 2);
  CHECK(view.scene().first_row == 2);
}

TEST_CASE("no keys and no size make a screen overflow or act on the terminal") {
  const std::string name = "\x1b[2J\nnaïve" + std::string(300, 'x');
  Profile profile;
  profile.recording.subject = name;
  const TagSetId thread = tags_for(profile.tags, {7, 8, name});
  for (int line = 1; line < 40; ++line)
    test::add_samples(profile, {thread, test::stack_of(profile, {{name, line}})}, 1);
  let_pass(profile, 39);
  View view({});
  view.update(profile, {std::vector<ThreadRow>(30, {{7, 8}, name, 0.5, {name, name}}), 2, 0.5, true});

  constexpr std::string_view kKeys = "1234lt/px \n\x1b\x1b[[OAB56~\x7f\xc3\xaf";
  std::mt19937 random(6);
  for (int round = 0; round < 200; ++round) {
    std::string keys(random() % 6, ' ');
    for (char& key : keys) key = kKeys[random() % kKeys.size()];
    const Canvas canvas{1 + random() % 130, 1 + random() % 40, false};
    view.press(keys, table_height(view.scene(), canvas));
    const std::vector<std::string> lines = screen_lines(view.scene(), canvas);
    REQUIRE(lines.size() == canvas.rows);
    REQUIRE(std::all_of(lines.begin(), lines.end(), [&](std::string_view line) {
      std::size_t width = 0;
      for (std::string_view rest = line; !rest.empty(); ++width) take_code_point(rest);
      return width <= canvas.columns && printable(line) == line;
    }));
  }
}

}  // namespace
}  // namespace pystack::top
