#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace pystack::python {

// Tasks as trees: each under the awaiter that depends on it most strongly. One task of each cycle becomes a root.
struct AwaitForest {
  static constexpr std::uint32_t kRoot = std::numeric_limits<std::uint32_t>::max();

  std::vector<std::uint32_t> parents;
  std::vector<std::uint32_t> order;  // Each parent comes before its children.

  // `tasks` is a sequence of anything that has `awaiters`, as `Task` does.
  template <class Tasks>
  explicit AwaitForest(const Tasks& tasks) : parents(tasks.size(), kRoot) {
    constexpr std::uint32_t kUnseen = kRoot;
    std::vector<std::uint32_t> seen_from(tasks.size(), kUnseen);
    for (std::uint32_t start = 0; start < tasks.size(); ++start) {
      const auto placed = static_cast<std::ptrdiff_t>(order.size());
      for (std::uint32_t task = start; task != kRoot && seen_from[task] == kUnseen; task = parents[task]) {
        seen_from[task] = start;
        order.push_back(task);
        const auto& awaiters = tasks[task].awaiters;
        if (!awaiters.empty() && seen_from[awaiters.front().task] != start) parents[task] = awaiters.front().task;
      }
      std::reverse(order.begin() + placed, order.end());
    }
  }
};

}  // namespace pystack::python
