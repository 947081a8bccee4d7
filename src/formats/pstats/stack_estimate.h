#pragma once

#include <cstdint>
#include <vector>

#include "profile/stack_table.h"

namespace pystack::input {

// A function of a call graph, which says who calls whom, and has no stacks. Times are in any one unit.
struct GraphFunction {
  struct Call {
    std::uint32_t callee = 0;  // An index of the graph.
    double total = 0;
  };

  FrameId frame = 0;
  double own = 0;
  double total = 0;
  std::vector<Call> calls{};
};

// Makes stacks that fit the graph, and returns the own time of each, indexed by StackId.
//
// Each function keeps its own time. A function with several callers is taken to do the same under each. Then every
// total is kept too, unless functions call each other in a cycle, or there are more paths than are followed.
std::vector<double> estimate_stacks(std::vector<GraphFunction> graph, StackTable& stacks);

}  // namespace pystack::input
