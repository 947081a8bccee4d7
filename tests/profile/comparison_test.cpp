#include "profile/compare/comparison.h"

#include <random>

#include "catch.h"
#include "fixtures/profiles.h"
#include "fixtures/reading.h"
#include "profile/compare/student.h"

namespace pystack {
namespace {

struct Leaf {
  std::string name;
  std::string file;
  std::uint64_t count;
};

Profile run_of(const std::vector<Leaf>& leaves, int line = 1) {
  Profile run;
  run.recording.rate = 1000;
  std::uint64_t samples = 0;
  for (const Leaf& leaf : leaves) {
    const FunctionId function = run.stacks.intern(Function{FrameKind::Python, leaf.name, leaf.file, line});
    const StackId root = test::stack_of(run, {{"main", line}});
    test::add_samples(run, {kNoTags, run.stacks.push(root, run.stacks.intern(Frame{function, line + 1}))}, leaf.count);
    samples += leaf.count;
  }
  run.recording.ticks = samples;
  run.recording.seconds = static_cast<double>(samples) / 1000;
  return run;
}

Profile run_with(std::uint64_t hot, std::uint64_t rest) {
  return run_of({{"hot", "a.py", hot}, {"rest", "a.py", rest}});
}

// The stacks of `before`, under the names of `after`.
std::string matched(const std::vector<Leaf>& before, const std::vector<Leaf>& after) {
  Matcher matcher;
  matcher.match(run_of(after, 40));
  const std::string text = test::collapsed(matcher.match(run_of(before, -1)));
  std::set<std::string> leaves;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) leaves.insert(line.substr(line.find(';') + 1) + '\n');
  return std::accumulate(leaves.begin(), leaves.end(), std::string());
}

TEST_CASE("Student's bounds are those of the tables") {
  CHECK(student_bound(0.95, 1) == Approx(12.706).margin(0.001));
  CHECK(student_bound(0.95, 2) == Approx(4.303).margin(0.001));
  CHECK(student_bound(0.95, 6) == Approx(2.447).margin(0.001));
  CHECK(student_bound(0.99, 7) == Approx(3.499).margin(0.001));
  CHECK(student_bound(0.95, 120) == Approx(1.980).margin(0.001));
  CHECK(normal_bound(0.95) == Approx(1.960).margin(0.001));
}

TEST_CASE("functions are matched across folders") {
  SECTION("by the longest end of their paths") {
    CHECK(matched({{"get", "/old/a/util.py", 1}, {"get", "/old/b/util.py", 9}},
                  {{"get", "/w/new/a/util.py", 9}, {"get", "/w/new/b/util.py", 1}}) ==
          "get (/w/new/a/util.py:0) 1\nget (/w/new/b/util.py:0) 9\n");
  }
  SECTION("when one checkout lies in the other") {
    CHECK(matched({{"get", "/w/base/util.py", 5}, {"get", "/w/tool/util.py", 1}},
                  {{"get", "/w/util.py", 1}, {"get", "/w/tool/util.py", 5}}) ==
          "get (/w/tool/util.py:0) 1\nget (/w/util.py:0) 5\n");
  }
  SECTION("the busiest, where paths do not tell") {
    CHECK(matched({{"get", "/old/util.py", 90}}, {{"get", "/new/a/util.py", 1}, {"get", "/new/util.py", 80}}) ==
          "get (/new/util.py:0) 90\n");
  }
  SECTION("after a move to another file, if the name tells") {
    CHECK(matched({{"get", "a.py", 1}}, {{"get", "b.py", 1}}) == "get (b.py:0) 1\n");
    CHECK(matched({{"get", "a.py", 1}}, {{"get", "b.py", 1}, {"get", "c.py", 1}}) == "get (a.py:0) 1\n");
  }
}

TEST_CASE("the script is the same under any name, and other modules are not") {
  Matcher matcher;
  matcher.match(test::profile_in(
      "<module> (new.py:1);<module> (b/__init__.py:1) 1\n<module> (new.py:1);<module> (c/__init__.py:1) 1\n"));
  const Profile before =
      test::profile_in("<module> (old.py:1);<module> (a/__init__.py:1) 1\n<module> (old.py:1);<module> (c.py:1) 2\n");
  CHECK(test::collapsed(matcher.match(before)) ==
        "<module> (new.py:1);<module> (c/__init__.py:1) 2\n<module> (new.py:1);<module> (a/__init__.py:1) 1\n");
}

TEST_CASE("a uniform slowdown shows in time and not in shares") {
  const auto compare = [](Measure measure) {
    Comparer comparer(measure);
    comparer.add_before(run_with(3000, 7000));
    comparer.add_after(run_with(4500, 10500));
    return comparer.compare({});
  };
  CHECK(compare(Measure::Share).verdict == DiffVerdict::Unchanged);
  const Comparison by_time = compare(Measure::Time);
  CHECK(by_time.verdict == DiffVerdict::Regressed);
  CHECK(by_time.point == Approx(0.1));
  CHECK(by_time.changes[0].function.name == "main");
  CHECK(by_time.changes[0].growth() == Approx(5));
}

TEST_CASE("the cause is neither a caller nor a helper that all use") {
  const auto run = [](std::uint64_t parsing) {
    Profile profile = run_of({{"idle", "a.py", 1000}});
    test::add_samples(
        profile, {kNoTags, test::stack_of(profile, {{"main", 1}, {"read", 2}, {"parse", 3}, {"copy", 4}})}, parsing);
    test::add_samples(profile, {kNoTags, test::stack_of(profile, {{"main", 1}, {"render", 2}, {"copy", 4}})}, 7000);
    return profile;
  };
  Comparer comparer(Measure::Time);
  comparer.add_before(run(3000));
  comparer.add_after(run(4000));
  CHECK(comparer.compare({}).cause->function.name == "parse");
}

TEST_CASE("the cause is the user's function, not the library that it asks to do more") {
  const auto run = [](int count) {
    return test::profile_in("main (a.py:1);save (a.py:5);dumps (/usr/lib/python3.12/json/__init__.py:9) " +
                            std::to_string(count) + "\nmain (a.py:1);save (a.py:6) 500\nmain (a.py:2) 7000\n");
  };
  Comparer comparer(Measure::Share);
  comparer.add_before(run(1000));
  comparer.add_after(run(2000));
  const Change cause = *comparer.compare({}).cause;
  CHECK(cause.function.name == "save");
  CHECK(cause.lines[0].line == 5);
  CHECK(cause.lines[0].growth == Approx(100.0 * 2000 / 9500 - 100.0 * 1000 / 8500));
}

TEST_CASE("a relative limit is of the function's own figure, and spares the tiny ones") {
  const auto verdict = [](std::uint64_t before, std::uint64_t after, Limit limit) {
    Comparer comparer(Measure::Share);
    comparer.add_before(run_with(before, 1'000'000 - before));
    comparer.add_after(run_with(after, 1'000'000 - after));
    return comparer.compare(limit).verdict;
  };
  CHECK(verdict(20'000, 40'000, {3}) == DiffVerdict::Unchanged);
  CHECK(verdict(20'000, 40'000, {50, true}) == DiffVerdict::Regressed);
  CHECK(verdict(300'000, 400'000, {50, true}) == DiffVerdict::Unchanged);
  CHECK(verdict(1'000, 4'000, {50, true}) == DiffVerdict::Unchanged);
}

TEST_CASE("neither a group that became faster nor the time outside all groups fails the gate") {
  const auto run = [](std::uint64_t parsing, std::uint64_t outside) {
    Profile profile;
    const auto add = [&](const char* group, const std::string& name, std::uint64_t count) {
      const StackId root = profile.stacks.push(kEmptyStack, profile.stacks.intern_label(FrameKind::Marker, group));
      const FunctionId function = profile.stacks.intern(Function{FrameKind::Python, name, "a.py"});
      profile.add({kNoTags, profile.stacks.push(root, profile.stacks.intern(Frame{function, 1}))}, counted(count));
    };
    add("test=a", "parse", parsing);
    add("test=a", "save", 1000);
    add("test=b", "render", 20'000);
    for (int step = 0; step < 20; ++step) add("test=", "step_" + std::to_string(step), outside);
    return profile;
  };
  Comparer comparer(Measure::Share, 1);
  comparer.add_before(run(1000, 1000));
  comparer.add_after(run(200, 1300));
  const Comparison comparison = comparer.compare({});
  CHECK(comparison.groups.size() == 2);
  CHECK(comparison.verdict == DiffVerdict::Unchanged);
}

TEST_CASE("a hundred like groups raise a false alarm at most as often as one would") {
  std::mt19937 random(7);
  std::binomial_distribution<int> hot(200, 0.3);
  const auto run = [&] {
    Profile profile;
    for (int group = 0; group < 100; ++group) {
      const StackId root = profile.stacks.push(
          kEmptyStack, profile.stacks.intern_label(FrameKind::Marker, "test=" + std::to_string(group)));
      const int count = hot(random);
      for (const auto& [name, samples] : {std::pair("hot", count), {"rest", 200 - count}}) {
        const FrameId frame =
            profile.stacks.intern(Frame{profile.stacks.intern(Function{FrameKind::Python, name, "a.py"}), 1});
        profile.add({kNoTags, profile.stacks.push(root, frame)}, counted(static_cast<std::uint64_t>(samples)));
      }
    }
    return profile;
  };
  int alarms = 0;
  for (int trial = 0; trial < 100; ++trial) {
    Comparer comparer(Measure::Share, 1);
    comparer.add_before(run());
    comparer.add_after(run());
    const Comparison comparison = comparer.compare({});
    REQUIRE(comparison.groups.size() == 100);
    alarms += comparison.fails_gate() ? 1 : 0;
  }
  CHECK(alarms <= 12);
}

TEST_CASE("a hole is neither a regression nor the proof that there is none") {
  Profile cut = run_with(1000, 7000);
  cut.recording.covered_seconds = 8;
  cut.recording.hole_seconds = 2;
  const Profile whole = run_with(3000, 7000);
  Comparer comparer(GENERATE(Measure::Share, Measure::Time));
  const bool is_before = GENERATE(false, true);
  comparer.add_before(is_before ? cut : whole);
  comparer.add_after(is_before ? whole : cut);
  CHECK(comparer.compare({}).verdict == DiffVerdict::Inconclusive);
}

TEST_CASE("a side has the losses of all its runs") {
  Profile run = run_with(3, 7);
  run.recording.subject = "job";
  run.recording.lost = 2;
  Comparer comparer(Measure::Share);
  comparer.add_before(run_with(3, 7));
  comparer.add_after(run);
  comparer.add_after(run);
  const Comparison comparison = comparer.compare({});
  CHECK(comparison.before.all_runs.recording.lost == 0);
  CHECK(comparison.after.all_runs.recording.lost == 4);
  CHECK(comparison.after.all_runs.recording.subject == "job");
}

TEST_CASE("runs that agree by luck keep the margin of sampling") {
  Comparer comparer(Measure::Share);
  for (int run = 0; run < 4; ++run) {
    comparer.add_before(run_with(6, 14));
    comparer.add_after(run_with(8, 12));
  }
  const Comparison comparison = comparer.compare({});
  CHECK(comparison.verdict == DiffVerdict::Inconclusive);
  CHECK(comparison.cause->margin == Approx(14.7).margin(0.2));
}

TEST_CASE("the margin holds the true change as often as it claims") {
  std::mt19937 random(6);
  std::normal_distribution<double> share(30000, 2000);
  const auto run = [&](double growth) {
    const auto hot = static_cast<std::uint64_t>(share(random) + growth);
    return run_with(hot, 100000 - hot);
  };
  int held = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Comparer comparer(Measure::Share);
    for (int count = 0; count < 3; ++count) comparer.add_before(run(0));
    for (int count = 0; count < 4; ++count) comparer.add_after(run(5000));
    for (const Change& change : comparer.compare({}).changes) {
      if (change.function.name == "hot" && std::abs(change.growth() - 5) <= change.margin) ++held;
    }
  }
  CHECK(held == Approx(1000 * kConfidence).margin(25));
}

}  // namespace
}  // namespace pystack
