#include "dump/diagnosis/cycles.h"

#include <algorithm>
#include <random>
#include <set>

#include "catch.h"
#include "python/tasks/await_forest.h"
#include "python/tasks/task.h"

namespace pystack {
namespace {

using Graph = std::vector<std::vector<std::uint32_t>>;

Graph random_graph(unsigned seed) {
  std::mt19937 random(seed);
  Graph graph(1 + random() % 12);
  for (std::size_t count = random() % (2 * graph.size()); count > 0; --count) {
    graph[random() % graph.size()].push_back(static_cast<std::uint32_t>(random() % graph.size()));
  }
  return graph;
}

// Takes away the nodes that lead nowhere, until none does.
bool has_cycle_without(const Graph& graph, std::set<std::uint32_t> removed) {
  for (std::size_t round = 0; round < graph.size(); ++round) {
    for (std::uint32_t node = 0; node < graph.size(); ++node) {
      const auto is_removed = [&](std::uint32_t next) { return removed.contains(next); };
      if (std::all_of(graph[node].begin(), graph[node].end(), is_removed)) removed.insert(node);
    }
  }
  return removed.size() < graph.size();
}

}  // namespace

TEST_CASE("the cycles found are real and apart, and none is left beside them") {
  const Graph graph = random_graph(GENERATE(range(0U, 300U)));
  std::set<std::uint32_t> used;
  for (const std::vector<std::uint32_t>& cycle : find_cycles(graph)) {
    for (std::size_t index = 0; index < cycle.size(); ++index) {
      const std::vector<std::uint32_t>& successors = graph[cycle[index]];
      REQUIRE(std::count(successors.begin(), successors.end(), cycle[(index + 1) % cycle.size()]) > 0);
      REQUIRE(used.insert(cycle[index]).second);
    }
  }
  REQUIRE_FALSE(has_cycle_without(graph, used));
}

TEST_CASE("a long cycle needs no deep recursion") {
  Graph graph(100'000);
  for (std::uint32_t node = 0; node < graph.size(); ++node) graph[node] = {(node + 1) % 100'000};
  CHECK(find_cycles(graph).at(0).size() == graph.size());
}

TEST_CASE("a forest has each task once, after its awaiter") {
  const Graph graph = random_graph(GENERATE(range(0U, 300U)));
  std::vector<python::Task> tasks(graph.size());
  for (std::size_t index = 0; index < graph.size(); ++index) {
    for (const std::uint32_t awaiter : graph[index])
      tasks[index].awaiters.push_back({awaiter, python::Dependency::Blocking});
  }
  const python::AwaitForest forest(tasks);
  std::set<std::uint32_t> placed;
  for (const std::uint32_t task : forest.order) {
    const std::uint32_t parent = forest.parents[task];
    REQUIRE((parent == python::AwaitForest::kRoot || (placed.contains(parent) && parent == graph[task].at(0))));
    REQUIRE(placed.insert(task).second);
  }
  REQUIRE(placed.size() == graph.size());
}

}  // namespace pystack
