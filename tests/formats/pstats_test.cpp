#include <fmt/format.h>

#include <numeric>
#include <random>

#include "fixtures/profiles.h"
#include "fixtures/random_profile.h"
#include "fixtures/reading.h"
#include "formats/pstats/stack_estimate.h"
#include "formats/pstats/writer.h"
#include "profile/function_totals.h"

namespace pystack::test {
namespace {

using input::GraphFunction;

std::string pstats_of(const Profile& profile) {
  std::ostringstream out;
  write_pstats(profile, out);
  return out.str();
}

// Each function's own and total weight, by its name.
std::map<std::string, std::pair<Weight, Weight>> figures_of(const Profile& profile) {
  std::map<std::string, std::pair<Weight, Weight>> figures;
  for (const FunctionTotal& entry : function_totals(profile))
    figures[profile.stacks.function(entry.function).name] = {entry.own.weight, entry.total.weight};
  return figures;
}

// Without recursion, a function calls only those with higher numbers.
Profile random_calls(unsigned seed, bool has_recursion) {
  std::mt19937 random(seed);
  Profile profile;
  profile.recording.rate = 1000;
  for (int stack = 0; stack < 30; ++stack) {
    std::vector<std::pair<std::string, int>> frames{{"main", 2}};
    for (std::size_t number = random() % 3; number < 12; number += 1 + random() % 4)
      frames.emplace_back(fmt::format("f{}", has_recursion ? random() % 12 : number), 2);
    frames.resize(1 + random() % frames.size());
    add_samples(profile, {kNoTags, stack_of(profile, frames)}, 1 + random() % 100);
  }
  return profile;
}

}  // namespace

TEST_CASE("pstats keeps every own time, and without recursion every total") {
  const bool has_recursion = GENERATE(false, true);
  for (unsigned seed = 0; seed < 8; ++seed) {
    const Profile profile = random_calls(seed, has_recursion);
    auto seen = figures_of(profile_in(pstats_of(profile)));
    const Weight margin = profile.total().weight * 1e-3;
    for (const auto& [name, figures] : figures_of(profile)) {
      CAPTURE(seed, name);
      CHECK(seen[name].first == Approx(figures.first).margin(margin));
      if (!has_recursion || name == "main") CHECK(seen[name].second == Approx(figures.second).margin(margin));
    }
  }
}

TEST_CASE("a pstats file with any names and frames keeps its time") {
  const Profile profile = random_profile(GENERATE(1U, 2U), 40);
  CHECK(profile_in(pstats_of(profile)).total().weight == Approx(profile.total().weight).epsilon(1e-3));
  CHECK(profile_in(pstats_of({})).empty());
}

TEST_CASE("a wrapper that is entered again has each call where it fits") {
  Profile profile;
  profile.recording.rate = 1000;
  add_samples(profile, {kNoTags, stack_of(profile, {{"wrap", 1}, {"main", 1}, {"wrap", 1}, {"load", 1}})}, 30);
  add_samples(profile, {kNoTags, stack_of(profile, {{"wrap", 1}, {"main", 1}, {"wrap", 1}, {"save", 1}})}, 60);
  add_samples(profile, {kNoTags, stack_of(profile, {{"wrap", 1}, {"main", 1}})}, 10);
  CHECK(figures_of(profile_in(pstats_of(profile))) == figures_of(profile));
  CHECK(warnings_of(pstats_of(profile)).empty());
}

TEST_CASE("a graph with 2^60 paths is cut, and loses no time") {
  StackTable stacks;
  std::vector<GraphFunction> graph;
  for (std::uint32_t id = 0; id < 122; ++id) {
    graph.push_back({stacks.intern_label(FrameKind::Python, std::to_string(id)), id < 120 ? 0.0 : 1.0, 1});
    if (id < 120) graph.back().calls = {{id / 2 * 2 + 2, 0.5}, {id / 2 * 2 + 3, 0.5}};
  }
  const std::vector<double> own = input::estimate_stacks(graph, stacks);
  CHECK(own.size() < 300'000);
  CHECK(std::accumulate(own.begin(), own.end(), 0.0) == Approx(2));
}

TEST_CASE("a pstats file that is cut or damaged is read or refused") {
  const std::string whole = pstats_of(random_calls(1, false));
  for (std::size_t size = 3; size < whole.size(); size += 37)
    CHECK_THAT(refusal_of(whole.substr(0, size)), Catch::Contains("cut short"));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 100; ++round) {
    std::string damaged = whole;
    damaged[3 + random() % (whole.size() - 3)] = static_cast<char>(random());
    const Result<Profile> profile = try_reading(damaged);
    refused += profile ? 0 : 1;
    if (profile) CHECK(std::isfinite(profile->total().weight));
  }
  CHECK(refused > 10);
}

TEST_CASE("marshal's references cannot form a cycle, and its nesting is limited") {
  using namespace std::string_literals;
  CHECK_THAT(refusal_of("\xFB)\3r\0\0\0\0"s), Catch::Contains("refers to a value"));
  CHECK_THAT(refusal_of("{)\3)\1)\1)\1)\1)\1)\1)\1)\1N"), Catch::Contains("nested too deeply"));
  CHECK_THAT(refusal_of("{)\3NNNN0"), Catch::Contains("a file, a line and a name"));
}

}  // namespace pystack::test
