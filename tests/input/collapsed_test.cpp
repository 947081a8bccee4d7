#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "fixtures/profiles.h"
#include "fixtures/random_profile.h"
#include "fixtures/reading.h"
#include "input/collapsed_frame.h"
#include "profile/regroup.h"

namespace pystack::test {
namespace {

using namespace std::chrono_literals;

std::set<std::string> lines_of(const std::string& text) {
  std::set<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) lines.insert(line);
  return lines;
}

std::string with_threads(const std::string& text) { return collapsed(regroup(profile_in(text), {true, false})); }

TEST_CASE("our collapsed files read back as they were") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const std::string text = collapsed(regroup(random_profile(seed, 50), {seed % 2 == 0, false}));
    CHECK(lines_of(collapsed(profile_in(text))) == lines_of(text));
    CHECK(lines_of(with_threads(text)) == lines_of(text));
    CHECK(profile_in(text).threads.size() == (seed % 2 == 0 ? 4 : 1));
  }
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
  CHECK(profile_in("").sample_count() == 0);
  CHECK(collapsed(profile_in(" 12\n")) == "<no Python frames> 12\n");
}

TEST_CASE("a bad line is refused by its number") {
  for (const char* line : {"a;b", "a;b -1", "a;b 1.5", "a;b 1,200", "a (x.py:1) 1 200", "12", "a 18446744073709551616",
                           "a 9007199254740992"}) {
    INFO(line);
    CHECK_THAT(refusal_of(std::string("a 1\n\n") + line + "\na 1\n"), contains("cannot read file: line 3: "));
  }
  CHECK_THAT(refusal_of("a 1\nb\x1b[2J\n"), contains("`b\\x1b[2J`"));
  CHECK_THAT(refusal_of(std::string("\xFF\xFE"
                                    "a\0",
                                    4)),
             contains("UTF-16"));
  CHECK_THAT(refusal_of("{\"a\": 1}"), contains("JSON is only written"));
}

TEST_CASE("a name is not taken for a comment or for another format") {
  for (const char* name : {"# 1", "<svg onload=x>", "<!DOCTYPE html>", "{\"a\""}) {
    Profile profile;
    profile.add(kAnyThread, stack_of(profile, {{name, 1}}), 3);
    CHECK(profile_in(collapsed(profile)).sample_count() == 3);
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

TEST_CASE("no text upsets the reader of collapsed files") {
  const std::vector<std::string> pieces{";",    " ",       "(",        ")",  ":",  "\n",   " 1\n", "7",
                                        "a",    "thread ", "process ", "P",  "T0", "tid:", "#",    "# austin: 1\n",
                                        "task", "<",       ">",        "0x", "\r", "\"",   "\xff", " ("};
  std::mt19937 random(1);
  int read = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (auto count = random() % 9; count > 0; --count) text += pieces[random() % pieces.size()];
    const Result<Profile> profile = try_reading(text + " 5\n");
    if (!profile) continue;
    ++read;
    if (profile_in(collapsed(*profile)).sample_count() != profile->sample_count()) FAIL(printable(text));
  }
  CHECK(read > 10'000);
}

}  // namespace
}  // namespace pystack::test
