#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

// Assigns the same id to threads and tasks that a report shows as one group.
class GroupIds {
 public:
  // `members` are all that will be asked about.
  explicit GroupIds(std::span<const Member> members);

  // Members get the same id if they have the same stack and state, and wait for the same kind of thing. If they are
  // few, their variables must be the same too. Among many, only some with a rare value are set apart.
  std::uint32_t of(Member member);

  // ", with a rare value of retries" for a member that was set apart. Otherwise empty.
  [[nodiscard]] std::string rarity_of(Member member) const;

  // Like `of`, but the tasks that they await must match too. `awaited` has the ids of those tasks.
  std::uint32_t of_tree(Member member, std::vector<std::uint32_t> awaited);

 private:
  std::uint32_t of_stack(const Activity& activity);
  std::uint32_t of_state(Member member);
  void split_by_variables(std::span<const Member> alike);
  void set_apart_rare(std::span<const Member> alike);

  struct Variant {
    std::uint32_t id;
    std::string_view rare_variable = {};
  };

  IntegerMap<std::uint32_t> by_address_;
  std::map<std::string, std::uint32_t> by_content_;
  IntegerMap<std::uint32_t> by_state_;
  std::map<Member, Variant> variants_;  // Their ids follow those of `by_state_`.
  std::map<std::vector<std::uint32_t>, std::uint32_t> by_tree_;
};

// Abridges a list to its first names in natural sort order: "a, b, c and 9,995 more".
std::string some_names(const std::vector<std::string>& names);

}  // namespace pystack
