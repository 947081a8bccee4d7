#pragma once

#include <map>
#include <string>
#include <vector>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

// Gives equal numbers to threads and tasks that a report shows as one.
class Likeness {
 public:
  // They have the same stack and state, and wait for the same kind of thing.
  std::uint32_t of(Member member);

  // The same, and what they await is alike too: `awaited` has the numbers of those.
  std::uint32_t of_tree(Member member, std::vector<std::uint32_t> awaited);

 private:
  std::uint32_t of_stack(const Activity& activity);

  IntegerMap<std::uint32_t> by_address_;
  std::map<std::string, std::uint32_t> by_content_;
  IntegerMap<std::uint32_t> by_state_;
  std::map<std::vector<std::uint32_t>, std::uint32_t> by_tree_;
};

// "a, b, c and 9,995 more": those that come first in a natural order.
std::string some_names(const std::vector<std::string>& names);

}  // namespace pystack
