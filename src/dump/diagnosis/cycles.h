#pragma once

#include <cstdint>
#include <vector>

namespace pystack {

// Cycles of a directed graph, given as each node's successors. No two share a node, and a graph that has any gives at
// least one. It takes time in proportion to the graph's size.
std::vector<std::vector<std::uint32_t>> find_cycles(const std::vector<std::vector<std::uint32_t>>& successors);

}  // namespace pystack
