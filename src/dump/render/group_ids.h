#pragma once

#include <map>
#include <string>
#include <vector>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

// Assigns the same id to threads and tasks that a report shows as one group.
class GroupIds {
 public:
  // Members get the same id if they have the same stack and state, and wait for the same kind of thing.
  std::uint32_t of(Member member);

  // Like `of`, but the tasks that they await must match too. `awaited` has the ids of those tasks.
  std::uint32_t of_tree(Member member, std::vector<std::uint32_t> awaited);

 private:
  std::uint32_t of_stack(const Activity& activity);

  IntegerMap<std::uint32_t> by_address_;
  std::map<std::string, std::uint32_t> by_content_;
  IntegerMap<std::uint32_t> by_state_;
  std::map<std::vector<std::uint32_t>, std::uint32_t> by_tree_;
};

// Abridges a list to its first names in natural sort order: "a, b, c and 9,995 more".
std::string some_names(const std::vector<std::string>& names);

}  // namespace pystack
