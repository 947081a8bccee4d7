#include "profile/excerpts.h"

#include <random>

#include "catch.h"
#include "fixtures/profiles.h"

namespace pystack {

TEST_CASE("an excerpt has the lines near the sampled ones, however the file was saved") {
  const std::string end = GENERATE("\n", "\r\n", "\r");
  const std::string start = GENERATE("", "\xEF\xBB\xBF");
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 50; ++round) {
    const int length = 1 + static_cast<int>(random() % 80);
    const auto text_of = [](int line) { return line % 4 == 2 ? "" : "  line " + std::to_string(line); };
    std::string content = start;
    for (int line = 1; line <= length; ++line) content += text_of(line) + end;
    std::set<int> sampled;
    Excerpt expected;
    for (auto count = 1 + random() % 4; count > 0; --count) {
      const int line = 1 + static_cast<int>(random() % static_cast<unsigned>(length));
      sampled.insert(line);
      for (int near = std::max(1, line - 5); near <= std::min(length, line + 5); ++near) expected[near] = text_of(near);
    }
    REQUIRE(excerpt_of(content, sampled, 5) == expected);
  }
}

TEST_CASE("a file that lacks a sampled line is not the one that ran") {
  CHECK_FALSE(contradicts("a\nb", {"", {2}}));
  CHECK(contradicts("a\nb\n", {"", {1, 3}}));
  CHECK(contradicts("a\n", {"", {1, INT32_MAX}}));
}

TEST_CASE("nor is one whose functions begin elsewhere") {
  const auto differs = [](int first_line, const char* name) {
    return contradicts("class Shop:\n  @cache(\n    8)\n  async def buy(self):\n    pass\ndef pay[T](): pass\n",
                       {"", {1}, {{first_line, name}}});
  };
  CHECK_FALSE((differs(1, "Shop") || differs(2, "Shop.buy") || differs(6, "pay") || differs(5, "<lambda>")));
  CHECK_FALSE((differs(5, "resume_in_buy_at_5") || differs(6, "resume_in_pay_at_6")));
  CHECK_FALSE(contradicts("'''\n@param a:\n'''\n@cache\ndef pay(): pass\n", {"", {5}, {{4, "pay"}}}));
  CHECK(differs(5, "Shop.buy"));
  CHECK(differs(6, "refund"));
}

TEST_CASE("a long line is cut between characters") {
  std::string line;
  for (std::size_t count = 0; count < kMaxSourceLineLength; ++count) line += "é";
  CHECK(excerpt_of(line, {1}, 0).at(1) == line);
  CHECK(excerpt_of(line + "é", {1}, 0).at(1) == line + "…");
}

TEST_CASE("only text with the name or the first line of a program is source") {
  CHECK(is_source("/srv/app.py", "x = 1\n"));
  CHECK(is_source("solver.cpp", "int x;\n"));
  CHECK(is_source("/srv/v1.2/manage", "#!/usr/bin/env python3\n"));
  CHECK_FALSE(is_source("/etc/shadow", "root:x:\n# python\n"));
  CHECK_FALSE(is_source("/srv/deploy", "#!/bin/sh\npython app.py\n"));
  CHECK_FALSE(is_source("/srv/.env", "#!python\n"));
  CHECK_FALSE(is_source("/srv/app.py/key.pem", "-----"));
  CHECK_FALSE(is_source("/srv/app.py", std::string("a\0b", 3)));
  CHECK_FALSE(may_be_source("<string>"));
}

TEST_CASE("the user's files come before hotter libraries, and unsampled frames ask for nothing") {
  Profile profile;
  const auto sample = [&](const std::string& file, std::uint64_t count) {
    const FrameId frame = profile.stacks.intern(Frame{profile.stacks.intern({FrameKind::Python, "f", file, 3}), 20});
    const StackId stack = profile.stacks.push(kEmptyStack, frame);
    if (count > 0) test::add_samples(profile, {kNoTags, stack}, count);
  };
  sample("/a/site-packages/hot.py", 100);
  sample("cold.py", 1);
  sample("warm.py", 2);
  sample("unsampled.py", 0);
  sample("notes.txt", 5);
  std::vector<std::string> paths;
  for (const SampledFile& file : sampled_files(profile)) {
    paths.push_back(file.path);
    CHECK(file.lines == std::set{3, 20});
  }
  CHECK(paths == std::vector<std::string>{"warm.py", "cold.py", "/a/site-packages/hot.py"});
}

}  // namespace pystack
