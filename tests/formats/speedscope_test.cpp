#include <fmt/format.h>

#include <random>

#include "fixtures/profiles.h"
#include "fixtures/random_profile.h"
#include "fixtures/reading.h"
#include "formats/text/summary.h"
#include "formats/viewers/viewers.h"
#include "profile/transform/regroup.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

std::string speedscope(const Profile& profile) {
  std::ostringstream out;
  write_speedscope(profile, out);
  return out.str();
}

// The frames come last, as in py-spy's files.
std::string file_of(const std::string& profiles) {
  return R"({"profiles": [)" + profiles +
         R"(], "shared": {"frames": [{"name": "a", "file": null}, {"name": "b", "file": "x.py", "line": 2, "col": 1}]}})";
}

std::string sampled(const std::string& unit, const std::string& samples, const std::string& weights,
                    const std::string& name = "job") {
  return fmt::format(R"({{"samples": [{}], "weights": [{}], "type": "sampled", "unit": "{}", "name": "{}"}})", samples,
                     weights, unit, name);
}

std::string event(char type, unsigned frame, double at) {
  return fmt::format(R"({{"type": "{}", "frame": {}, "at": {}}})", type, frame, at);
}

std::string evented(const std::vector<std::string>& events, double end = 0) {
  return fmt::format(R"({{"type": "evented", "unit": "milliseconds", "endValue": {}, "events": [{}]}})", end,
                     fmt::join(events, ","));
}

std::set<std::string> stacks_by_thread(const Profile& profile) {
  return lines_of(collapsed(regroup(profile, {true, false})));
}

TEST_CASE("our speedscope files give back their samples, threads and recording") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    Profile profile = random_profile(seed, 200, seed % 2 == 0 ? 32 : Timeline::kCapacity);
    profile.recording.mode = Mode::Gil;
    profile.recording.lost = 3;
    const Profile back = profile_in(speedscope(profile));
    // The format cannot tell JIT code from a file of Python.
    std::string expected = collapsed(regroup(profile, {true, false}));
    for (std::size_t at = 0; (at = expected.find("(numba)")) != std::string::npos;) expected.insert(at + 6, ":0");
    CHECK(stacks_by_thread(back) == lines_of(expected));
    CHECK(describe_recording(back) == describe_recording(profile));
    CHECK(back.recording.interval() == profile.recording.interval());
    CHECK(back.recording.lost == 3);
  }
  CHECK(collapsed(profile_in(speedscope(profile_in("a 30\nb 10\n")))) == "a 30\nb 10\n");
  CHECK(profile_in(speedscope(profile_in("a 0.5\n"))).recording.amounts);
  CHECK(profile_in(speedscope(Profile())).total().samples == 0);
}

TEST_CASE("each unit of speedscope keeps its meaning") {
  for (const auto& [unit, length] : std::vector<std::pair<std::string, std::chrono::nanoseconds>>{
           {"seconds", 1s}, {"milliseconds", 1ms}, {"microseconds", 1us}, {"nanoseconds", 1ns}}) {
    const Profile profile = profile_in(file_of(sampled(unit, "[0], [0, 1]", "30, 10")));
    CHECK(collapsed(profile) == "a 30\na;b (x.py:2) 10\n");
    CHECK(profile.recording.interval() == length);
    CHECK(profile.recording.mode == Mode::Unstated);
    CHECK(profile.recording.amounts);
  }
  CHECK(describe_recording(profile_in(file_of(sampled("none", "[0], []", "3, 1")))) ==
        "4 samples, of a mode and at a rate that are not known");
  CHECK(collapsed(profile_in(file_of(sampled("none", "[0], [1]", "0.25, 1")))) == "a 25\nb (x.py:2) 100\n");
  CHECK_THAT(describe_recording(profile_in(file_of(sampled("bytes", "[0]", "64")))), contains("of bytes: 64"));

  const Profile mixed = profile_in(file_of(sampled("seconds", "[0]", "2") + ',' + sampled("milliseconds", "[1]", "5")));
  CHECK(collapsed(mixed) == "a 2000\nb (x.py:2) 5\n");
  CHECK(mixed.recording.interval() == 1ms);
}

TEST_CASE("py-spy's equal weights are samples") {
  const Profile profile =
      profile_in(file_of(sampled("seconds", "[0], [1], [0]", "0.01, 0.01, 0.01", R"(Process 7 Thread 8 \"a \"b\"\")") +
                         ',' + sampled("seconds", "[1]", "0.01", R"(Process 7 Thread 0x7F0A \"\")")));
  CHECK(describe_recording(profile) == "4 samples of sampled time, at 100 Hz");
  CHECK(stacks_by_thread(profile) ==
        lines_of("a \"b\" (thread 8);a 2\na \"b\" (thread 8);b (x.py:2) 1\n0x7F0A (thread 0);b (x.py:2) 1\n"));
}

TEST_CASE("profiles that measure different things are not added up") {
  const std::string file = file_of(sampled("microseconds", "[0]", "5", "CPU time profile for 7:0:8") + ',' +
                                   sampled("microseconds", "[0]", "9", "Wall time profile for 7:0:8") + ',' +
                                   sampled("bytes", "[1]", "4096", "Memory allocation profile for 7:0:8"));
  CHECK(stacks_by_thread(profile_in(file)) == lines_of("thread 8;a 9\n"));
  CHECK(profile_in(file).recording.mode == Mode::Wall);
  CHECK_THAT(warnings_of(file), contains("2 of its 3 profiles are left out"));

  const Profile renamed = profile_in(file_of(sampled("microseconds", "[0]", "9", R"(Wall\u00a0time profile for 7:8)") +
                                             ',' + sampled("microseconds", "[0]", "5", "mine")));
  CHECK(stacks_by_thread(renamed) == lines_of("process 7;thread 8;a 9\nprocess 0;mine (thread 0);a 5\n"));
  CHECK(renamed.recording.mode == Mode::Unstated);
}

std::string stack_text(const std::vector<unsigned>& frames) {
  std::string stack;
  for (const unsigned frame : frames) stack += frame == 0 ? ";a" : ";b (x.py:2)";
  return stack.substr(1);
}

TEST_CASE("each stack of an evented profile weighs the time for which it was the innermost") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::string> events;
    std::vector<unsigned> open;
    std::map<std::string, unsigned> times;
    unsigned now = 100;
    for (auto left = random() % 30; left > 0; --left) {
      const bool opens = open.empty() || random() % 2 == 0;
      if (opens) open.push_back(random() % 2);
      events.push_back(event(opens ? 'O' : 'C', open.back(), now));
      if (!opens) open.pop_back();
      const auto length = static_cast<unsigned>(random() % 4);
      now += length;
      if (!open.empty() && length > 0) times[stack_text(open)] += length;
    }
    std::set<std::string> expected;
    for (const auto& [stack, time] : times) expected.insert(fmt::format("{} {}", stack, time));
    CHECK(lines_of(collapsed(profile_in(file_of(evented(events, now))))) == expected);
  }
}

TEST_CASE("a bad speedscope file is refused, with the place") {
  for (const auto& [profiles, words] : std::vector<std::pair<std::string, std::string>>{
           {sampled("none", "[0]", "-1"), "`profiles[0].weights[0]` is negative"},
           {sampled("none", "[0], [0]", "1, null"), "`profiles[0].weights[1]` is null"},
           {sampled("none", "[0, 0.5]", "1"), "`profiles[0].samples[0][1]` is no index"},
           {sampled("none", "[2]", "1"), "names frame 2"},
           {sampled("none", "[0]", "1, 2"), "has 1 `samples` and 2 `weights`"},
           {sampled("none", "[0]", "1e300"), "more than 9,007,199,254,740,992 samples"},
           {sampled("hours", "[0]", "1"), "`hours`"},
           {R"({"type": "Sampled", "unit": "none"})", "`Sampled`"},
           {evented({event('O', 0, 1), event('C', 1, 2)}), "closes frame 1 at 2"},
           {evented({event('O', 0, 2), event('C', 0, 1)}), "not in the order"},
           {evented({R"({"type": "O", "at": 1})"}), "`profiles[0].events[0]` lacks"},
           {R"({"x": )" + std::string(300, '['), "more than 256 levels"}}) {
    CHECK_THAT(refusal_of(file_of(profiles)), contains(words));
  }
  const std::string whole = file_of(sampled("none", "[0]", "1"));
  for (std::size_t size = 2; size < whole.size(); ++size) CHECK(!try_reading(whole.substr(0, size)));
}

TEST_CASE("bad JSON is refused, with the cause and the place") {
  for (const auto& [json, words] : std::vector<std::pair<std::string, std::string>>{
           {"{\"profiles\": [],\n \"a\": 1 \"b\": 2}", "line 2, column 9: Missing a comma"},
           {"{\"profiles\": [],\n\n\"name\": \"a\xff\"}", "line 3, column 11: Invalid encoding"},
           {R"({"profiles": [{"name": "a)", "line 1, column 26: Unexpected end of the file"},
           {R"({"profiles": []} {})", "line 1, column 18: The document root must not be followed"},
           {file_of(sampled("none", "[0]", "1e999")), "Number too big"},
           {file_of(sampled("none", "[0]", "9e308")), "`profiles[0].weights[0]` is too large"},
           {R"({"x": )" + std::string(1'000'000, '['), "more than 256 levels"}}) {
    CHECK_THAT(refusal_of(json), contains(words));
  }
}

TEST_CASE("JSON may have a byte order mark, and numbers in any form") {
  const std::string tiny = "0." + std::string(400, '0') + "1, 1e-2147483639";
  const std::string file = file_of(sampled("none", "[0], [1e0], [-0], [0], [0]", "4294967296, 0.3E+1, 1.0, " + tiny));
  CHECK(collapsed(profile_in("\xEF\xBB\xBF" + file)) == "a 4294967297\nb (x.py:2) 3\n");
}

TEST_CASE("whatever speedscope file is accepted is a sound profile") {
  const std::vector<std::string> files{speedscope(random_profile(2, 6)),
                                       file_of(evented({event('O', 0, 1), event('O', 1, 2.5), event('C', 1, 4)}, 9))};
  const std::string_view letters = "0123456789-.,e[]\"";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string bytes = files[random() % 2];
    bytes[random() % bytes.size()] = letters[random() % letters.size()];
    const Result<Profile> profile = try_reading(bytes);
    if (!profile) continue;
    ++accepted;
    REQUIRE(profile_in(speedscope(*profile)).total().samples == profile->total().samples);
  }
  CHECK(accepted > 50);
  CHECK(accepted < 1200);
}

}  // namespace
}  // namespace pystack::test
