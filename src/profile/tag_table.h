#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/integer_map.h"
#include "profile/stack_table.h"

namespace pystack {

using TagId = std::uint32_t;
using TagSetId = std::uint32_t;

constexpr TagSetId kNoTags = 0;

// A fact about a sample beside its stack, such as `thread=worker`. A tag whose value is empty counts as absent.
struct Tag {
  std::string key;
  std::string value;
  StackId stack = kEmptyStack;  // In `TagTable::stacks`, if the value is a line that stands for a whole stack.
};

// Interns tags and sets of them. As with stacks, the sets form a prefix tree in which a set's id is above that of the
// set it extends, so adding a known tag to a known set is one look-up and allocates nothing.
class TagTable {
 public:
  // Those of tags. They are kept apart from the samples' stacks, so that a transform need not rewrite them.
  StackTable stacks;

  TagId intern(std::string_view key, std::string_view value, StackId stack = kEmptyStack);

  // Returns the set that extends `base` with this tag.
  TagSetId with(TagSetId base, TagId tag);
  TagSetId with(TagSetId base, std::string_view key, std::string_view value) {
    return value.empty() ? base : with(base, intern(key, value));
  }

  // Returns a new tag that gets its value later, from `set_value`. The value then also applies to samples already
  // taken. A thread runs for a while before its name can be read, and the length of a call is known only at its end.
  TagId add_pending(std::string_view key);
  void set_value(TagId pending, std::string_view value) { tags_[pending].value = value; }

  [[nodiscard]] const Tag& tag(TagId id) const { return tags_[id]; }
  [[nodiscard]] TagSetId base_of(TagSetId id) const { return sets_[id].base; }
  [[nodiscard]] const Tag& last_of(TagSetId id) const { return tags_[sets_[id].last]; }

  // In the order in which they were added.
  [[nodiscard]] std::vector<const Tag*> tags_of(TagSetId id) const;

  // Null, or empty, if the set has no such tag. Both are valid until the table changes.
  [[nodiscard]] const Tag* find(TagSetId id, std::string_view key) const;
  [[nodiscard]] std::string_view value_of(TagSetId id, std::string_view key) const;

  [[nodiscard]] std::size_t tag_count() const { return tags_.size(); }
  [[nodiscard]] std::size_t set_count() const { return sets_.size(); }

 private:
  struct Node {
    TagSetId base;
    TagId last;
  };

  std::vector<Tag> tags_;
  std::vector<Node> sets_{Node{kNoTags, 0}};
  // Keyed by the tag's hash (the next free key on a collision), so that no text is stored twice.
  IntegerMap<TagId> tag_ids_;
  IntegerMap<TagSetId> set_ids_;
};

}  // namespace pystack
