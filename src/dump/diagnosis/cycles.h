#pragma once

#include <cstdint>
#include <vector>

namespace pystack {

// Finds disjoint cycles in a directed graph, given as each node's successors. Returns at least one if the graph has
// any. Runs in linear time.
std::vector<std::vector<std::uint32_t>> find_cycles(const std::vector<std::vector<std::uint32_t>>& successors);

}  // namespace pystack
