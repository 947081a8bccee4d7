#include "dump/diagnosis/cycles.h"

#include <algorithm>
#include <limits>

namespace pystack {

std::vector<std::vector<std::uint32_t>> find_cycles(const std::vector<std::vector<std::uint32_t>>& successors) {
  constexpr std::size_t kUnseen = std::numeric_limits<std::size_t>::max();
  constexpr std::size_t kDone = kUnseen - 1;
  std::vector<std::vector<std::uint32_t>> cycles;
  std::vector<std::size_t> depth(successors.size(), kUnseen);
  std::vector<std::size_t> edges_taken(successors.size());
  std::vector<std::uint32_t> path;
  const auto enter = [&](std::uint32_t node) {
    depth[node] = path.size();
    path.push_back(node);
  };
  const auto leave_from = [&](std::size_t first) {
    for (; path.size() > first; path.pop_back()) depth[path.back()] = kDone;
  };
  for (std::uint32_t start = 0; start < successors.size(); ++start) {
    if (depth[start] == kUnseen) enter(start);
    while (!path.empty()) {
      const std::uint32_t node = path.back();
      if (edges_taken[node] == successors[node].size()) {
        leave_from(path.size() - 1);
      } else if (const std::uint32_t next = successors[node][edges_taken[node]++]; depth[next] == kUnseen) {
        enter(next);
      } else if (const std::size_t first = depth[next]; first != kDone) {
        auto& cycle = cycles.emplace_back(path.begin() + static_cast<std::ptrdiff_t>(first), path.end());
        std::rotate(cycle.begin(), std::min_element(cycle.begin(), cycle.end()), cycle.end());
        leave_from(first);
      }
    }
  }
  return cycles;
}

}  // namespace pystack
