#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <regex>
#include <set>

#include "fixtures/profiles.h"
#include "fixtures/random_profile.h"
#include "fixtures/reading.h"
#include "formats/collapsed/frame.h"
#include "profile/transform/merge.h"
#include "profile/transform/regroup.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

std::string with_threads(const std::string& text) { return collapsed(regroup(profile_in(text), {true, false})); }

TEST_CASE("our collapsed files read back as they were") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const std::string text = collapsed(regroup(random_profile(seed, 50), {seed % 2 == 0, false}));
    CHECK(lines_of(collapsed(profile_in(text))) == lines_of(text));
    CHECK(lines_of(with_threads(text)) == lines_of(text));
    CHECK(ThreadList(profile_in(text)).threads.size() == (seed % 2 == 0 ? 3 : 1));
  }
}

TEST_CASE("in wall mode the counts follow the time, and add up to the samples") {
  Profile profile;
  profile.recording.rate = 1000;
  profile.recording.ticks = 110;
  profile.recording.covered_seconds = 0.2;
  // One thread for 100 ticks of 1 ms, and then nine threads for 10 ticks of 10 ms.
  profile.add({kNoTags, stack_of(profile, {{"alone", 1}})}, {100, 100e6});
  profile.add({kNoTags, stack_of(profile, {{"crowded", 1}})}, {90, 900e6});
  CHECK(collapsed(profile) == "alone (app.py:1) 19\ncrowded (app.py:1) 171\n");
  profile.recording.mode = Mode::Cpu;
  CHECK(collapsed(profile) == "alone (app.py:1) 55\ncrowded (app.py:1) 495\n");
}

TEST_CASE("a long file of stacks in no order keeps the count of each") {
  std::mt19937 random(1);
  std::map<std::string, unsigned> counts;
  std::string text;
  for (unsigned line = 0; line < 5000; ++line) {
    std::string stack = "main";
    for (auto depth = line % 1000 == 0 ? 20'000 : random() % 12; depth > 0; --depth) {
      stack += ';' + std::string(1 + random() % 3, 'f');
    }
    counts[stack] += line + 1;
    text += stack + ' ' + std::to_string(line + 1) + '\n';
  }
  std::set<std::string> expected;
  for (const auto& [stack, count] : counts) expected.insert(stack + ' ' + std::to_string(count));
  const bool is_same = lines_of(collapsed(profile_in(text + "unsampled 0\n"))) == expected;
  CHECK(is_same);
}

TEST_CASE("a frame is taken apart whatever brackets and colons it holds") {
  struct Case {
    const char* text;
    Function function;
    int line;
  };
  for (const Case& next : std::vector<Case>{
           {R"(f (C:\Program Files (x86)\a.py:3))", {FrameKind::Python, "f", R"(C:\Program Files (x86)\a.py)"}, 3},
           {"f (a(.py:3)", {FrameKind::Python, "f", "a(.py"}, 3},
           {"f (a.py)", {FrameKind::Python, "f", "a.py"}, kNoLine},
           {"task (a.py:0)", {FrameKind::Python, "task", "a.py"}, kNoLine},
           {"thread (a.py:2)", {FrameKind::Python, "thread", "a.py"}, 2},
           {"f(void (*)(int)) (libf.so)", {FrameKind::Native, "f(void (*)(int))", "", kNoLine, "libf.so"}, kNoLine},
           {"a::b (b.cpp:9)", {FrameKind::Native, "a::b", "b.cpp"}, 9},
           {R"(C:\a.py:A.f:12)", {FrameKind::Python, "A.f", R"(C:\a.py)"}, 12},
           {"task get (all)", {FrameKind::Group, "task get (all)", ""}, kNoLine},
           {"std::sort", {FrameKind::Python, "std::sort", ""}, kNoLine},
           {"a/b.py:12 - A.f", {FrameKind::Python, "A.f", "a/b.py"}, 12},
           {R"(C:\my - app\a.py:-1 - <module>)", {FrameKind::Python, "<module>", R"(C:\my - app\a.py)"}, kNoLine},
           {"a.py - f", {FrameKind::Python, "f", "a.py"}, kNoLine},
           {"12:30:45", {FrameKind::Python, "12:30:45", ""}, kNoLine},
           {":GC:", {FrameKind::Marker, "<GC>", ""}, kNoLine}}) {
    INFO(next.text);
    CHECK(input::parse_frame(next.text).function == next.function);
    CHECK(input::parse_frame(next.text).line == next.line);
  }
}

TEST_CASE("line ends, marks, blanks and comments change nothing") {
  const std::string clean = "a (x.py:1);b (x.py:2) 3\nc 4\n";
  for (const char* text :
       {"\xEF\xBB\xBF"
        "a (x.py:1);b (x.py:2) 3\r\nc 4\r\n",
        "a (x.py:1);b (x.py:2) 3\rc 4\r", "\n# made on 2024 1\n\n a (x.py:1); b (x.py:2);\t 3 \n \nc 4",
        "a (x.py:1);b (x.py:2) 1\nc 4\nd 0\na (x.py:1);b (x.py:2) 2"}) {
    CHECK(collapsed(profile_in(text)) == clean);
  }
  CHECK(profile_in("").total().samples == 0);
  CHECK(collapsed(profile_in(" 12\n")) == "<no Python frames> 12\n");
}

TEST_CASE("a bad line is refused by its number") {
  for (const char* line : {"a;b", "a;b -1", "a;b nan", "a;b 1e999", "a;b 0x10", "a;b 1,200", "a (x.py:1) 1 200",
                           "a.py:f:1 1 200", "a;<GC> 1 2", "12", "a 18446744073709551616", "a 9007199254740992"}) {
    INFO(line);
    CHECK_THAT(refusal_of(std::string("a 1\n\n") + line + "\na 1\n"), contains("cannot read file: line 3: "));
  }
  CHECK_THAT(refusal_of("a 1\nb\x1b[2J\n"), contains("`b\\x1b[2J`"));
}

TEST_CASE("a name is not taken for a comment or for another format") {
  for (const char* name : {"# 1", "<svg onload=x>", "<!DOCTYPE html>", "{\"a\""}) {
    Profile profile;
    add_samples(profile, {kNoTags, stack_of(profile, {{name, 1}})}, 3);
    CHECK(profile_in(collapsed(profile)).total().samples == 3);
  }
}

TEST_CASE("a line may be longer than what is read at once") {
  std::string line;
  for (int depth = 0; depth < 30'000; ++depth) line += "f (a.py:1);";
  line += "g (a.py:2) 7\n";
  CHECK(collapsed(profile_in("h 1\n" + line)) == "h 1\n" + line);
}

TEST_CASE("Austin's microseconds become samples") {
  const std::string head = "# austin: 3.7.0\n# interval: 100\n# mode: ";
  const Profile profile =
      profile_in(head + "cpu\n\nP7;T0:8;a.py:f:1 20\nP7;T0:8;a.py:f:1 150\nP7;T0:8;a.py:g:2 350\n\n# duration: 600\n");
  CHECK(collapsed(profile) == "f (a.py:1) 2\ng (a.py:2) 3\n");
  CHECK(profile.recording.mode == Mode::Cpu);
  CHECK(profile.recording.interval() == 120us);
  CHECK(with_threads(head + "full\nP7;T0:8;a.py:f:1 100,1,-64\n") == "thread 8;f (a.py:1) 1\n");
  CHECK_THAT(refusal_of(head + "memory\n"), contains("line 3: Austin measured memory"));
}

TEST_CASE("each release of Austin names its threads") {
  for (const char* text : {"P7;T8;a.py:f:1 5\n", "P7;T0:8;a.py:f:1 5\n", "P7;T8;a.py:f;L1 5\n"}) {
    INFO(text);
    CHECK(collapsed(profile_in(text)) == "f (a.py:1) 5\n");
    CHECK(with_threads(text) == "thread 8;f (a.py:1) 5\n");
  }
  CHECK(with_threads("P7;T7f0a;a.py:f:1 5\n") == "7f0a (thread 0);f (a.py:1) 5\n");
}

std::vector<FrameKind> kinds_in(const std::string& stack) {
  const Profile profile = profile_in(stack + " 1\n");
  std::vector<FrameKind> kinds;
  profile.for_each([&](SampleKey key, Tally /*tally*/) {
    const StackId id = key.stack;
    for (const FrameId frame : profile.stacks.frames_of(id)) {
      kinds.push_back(profile.stacks.function(profile.stacks.frame(frame).function).kind);
    }
  });
  return kinds;
}

TEST_CASE("among bare names, a function may be called as a task or a thread is") {
  using enum FrameKind;
  for (const char* stack :
       {"main;task", "greenlet;main", "main;task queue", "P1;main", "T1;main", "main;T0:1", "main;Tab"}) {
    INFO(stack);
    CHECK(kinds_in(stack) == std::vector{Python, Python});
  }
  CHECK(kinds_in("task;f (a.py:1);task worker 2") == std::vector{Group, Python, Group});
  CHECK(kinds_in("process 1;thread 2;task") == std::vector{Group, Group, Python});
}

TEST_CASE("titles, headers and totals are no stacks") {
  const std::string located = "main (a.py:1);f (a.py:2) 3\nmain (a.py:1) 4\n";
  for (const std::string& clean : {located, std::string("main;f 3\nmain 4\n")}) {
    for (const std::string head :
         {"Profile of run 2026\n", "stack count\n", "Stack\tSamples\n-----\t-------\n",
          "Profile of the shop (v1.2) 2026\n\nstack count\n", "Taken at 12:30:45 on day 3\n", "Run 12 2026\n"}) {
      INFO(head);
      CHECK(collapsed(profile_in(head + clean)) == collapsed(profile_in(clean)));
    }
    CHECK(profile_in(clean + "Total samples: 7\n").total().samples == 7);
    CHECK(profile_in(fmt::format("stack count\n{0}stack count\n{0}", clean)).total().samples == 14);
    CHECK(warnings_of("stack count\n" + clean).empty());
    CHECK_THAT(warnings_of("\nProfile of run 2026\n" + clean),
               contains("file: line 2: `Profile of run 2026` is taken for a title"));
  }
  CHECK(profile_in("Run 1\n" + located + "Run 2\n" + located + "Total 14\n").total().samples == 14);
  CHECK(profile_in("Profile of run 2026\nmain;operator new 3\n").total().samples == 3);
  CHECK(profile_in("Run 2026\nstack count\nmain;f 3\n").total().samples == 3);
  CHECK_THAT(refusal_of("Dear reader,\nthis is a letter.\n"), contains("line 1: `Dear reader,` does not end in"));
  CHECK_THAT(refusal_of("main (a.py:1) many\n" + located), contains("line 1: "));
  CHECK_THAT(refusal_of("Main 1\nOther 2\ncut\n"), contains("line 3: "));
}

TEST_CASE("a stack of one frame is not taken for a title") {
  for (const char* text : {"Web Content 5\n", "Web Content 5\nWeb Content;f (a.py:1) 2\n", "Main 5\nmain;f 2\n",
                           "operator new 5\nmain;operator delete 2\n", "a 1\nidle loop 5\nb 1\n",
                           "idle loop; 5\nf (a.py:1) 2\n", "<no Python frames> 5\nf (a.py:1) 2\n"}) {
    INFO(text);
    CHECK(profile_in(text).total().samples == (lines_of(text).size() == 1 ? 5 : 7));
    CHECK(warnings_of(text).empty());
  }
}

TEST_CASE("two counts are not taken for a name and a count") {
  for (const char* text : {"a;b 10 20\n", "a 1 2\na;b 10 20\na;task 0 5\n", "a;b 1.5 2.5\n"}) {
    CHECK_THAT(refusal_of(text), contains("difffolded"));
  }
  const std::string named = "a;step 2 30\na;b 1\n";
  CHECK(collapsed(profile_in(named)) == named);
  CHECK_THAT(warnings_of(named), contains("line 1: `step 2` is read as a name"));
  CHECK(warnings_of("process 1;thread 2 30\n").empty());
}

TEST_CASE("counts with fractions keep their proportions") {
  const Profile whole = profile_in("a 12.0\nb 1e2\nc 3.\n");
  CHECK(collapsed(whole) == "a 12\nb 100\nc 3\n");
  CHECK(!whole.recording.amounts);
  CHECK(collapsed(profile_in("a 31.23\nb 2\n")) == "a 3123\nb 200\n");
  CHECK(collapsed(profile_in("a 0.003\nb 1e-05\nb .00001\n")) == "a 300\nb 2\n");
  CHECK(collapsed(profile_in("a 1e12\nb 1e-9\n")) == "a 10000000000000\nb 1\n");

  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const double scale = std::pow(10.0, static_cast<int>(random() % 12) - 9);
    const double a = scale * (1 + std::fmod(static_cast<double>(random()) / 7, 1000));
    const double b = scale * (1.5 + std::fmod(static_cast<double>(random()) / 7, 1000));
    const Profile profile = profile_in(fmt::format("a {}\na;b {}\n", a, b));
    const auto own = profile.own_tallies();
    CHECK(own[1].weight / own[2].weight == Approx(a / b).epsilon(3e-4));
  }
}

TEST_CASE("files with other numbers of decimals are merged in one unit") {
  for (const auto& [first, second] : {std::pair("a 0.25\n", "b 3\n"), std::pair("b 3\n", "a 0.25\n")}) {
    Profile profile = profile_in(first);
    REQUIRE(merge(profile, profile_in(second)));
    REQUIRE(merge(profile, profile_in("c 0.5\n")));
    CHECK(lines_of(collapsed(profile)) == lines_of("a 25\nb 300\nc 50\n"));
    CHECK(!merge(profile, random_profile(1, 5)));
  }
}

TEST_CASE("no text upsets the reader of collapsed files") {
  const std::vector<std::string> pieces{";",    " ",       "(",        ")",  ":",  "\n",   " 1\n", "7",
                                        "a",    "thread ", "process ", "P",  "T0", "tid:", "#",    "# austin: 1\n",
                                        "task", "<",       ">",        "0x", "\r", "\"",   "\xff", " (",
                                        " - ",  ".5",      "Ab",       ";L"};
  std::mt19937 random(1);
  const std::regex count_of_line(" [0-9]+\n");
  int read = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (auto count = random() % 9; count > 0; --count) text += pieces[random() % pieces.size()];
    const Result<Profile> profile = try_reading(text + " 5\n");
    if (!profile) continue;
    ++read;
    // With a `;` after it, a name that ends in a number cannot be taken for a count.
    const std::string written = std::regex_replace(collapsed(*profile), count_of_line, ";$&");
    if (profile_in(written).total().samples != profile->recording.count_of(profile->total())) FAIL(printable(text));
  }
  CHECK(read > 10'000);
}

}  // namespace
}  // namespace pystack::test
