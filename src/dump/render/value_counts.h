#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

// The values that one variable has in like threads or tasks.
struct ValueCounts {
  struct Value {
    std::string_view text;
    std::uint32_t count;
    std::uint32_t first;  // The index of the first member that has it.
  };

  std::string_view name;
  std::vector<Value> values = {};  // In the order of `first`.
  std::size_t total = 0;           // The members in which it is bound.
};

// The order in which the locals of tasks were read. `count_values` is faster in that order, since it follows our
// memory.
void sort_as_read(std::span<Member> members);

// Those of each variable of one Python frame of the members, which have the same stack.
std::vector<ValueCounts> count_values(std::span<const Member> members, std::size_t python_frame);

// A member that has a rare value where nearly all others agree, or a rare type of value, such as `None` among strings.
struct RareValue {
  std::uint32_t member;
  std::uint32_t count;  // Of the members with that value or type.
  std::string_view variable;
};
void find_rare_values(const ValueCounts& variable, std::vector<RareValue>& found);

}  // namespace pystack
