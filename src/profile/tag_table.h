#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/integer_map.h"

namespace pystack {

using TagId = std::uint32_t;
using TagSetId = std::uint32_t;

constexpr TagSetId kNoTags = 0;

// A fact about a sample beside its stack, such as `thread=worker`. A tag whose value is empty counts as absent.
struct Tag {
  std::string key;
  std::string value;
};

// Interns tags and sets of them. As with stacks, the sets form a prefix tree in which a set's id is above that of the
// set it extends, so adding a known tag to a known set is one look-up and allocates nothing.
class TagTable {
 public:
  TagId intern(std::string_view key, std::string_view value);

  // Returns the set that extends `base` with this tag.
  TagSetId with(TagSetId base, TagId tag);
  TagSetId with(TagSetId base, std::string_view key, std::string_view value) {
    return value.empty() ? base : with(base, intern(key, value));
  }

  // Returns a new set whose last tag gets its value later, from `set_value`. The value then also applies to samples
  // already taken. This is needed because a thread runs for a while before its name can be read.
  TagSetId with_pending(TagSetId base, std::string_view key);
  void set_value(TagSetId pending, std::string_view value);

  [[nodiscard]] const Tag& tag(TagId id) const { return tags_[id]; }
  [[nodiscard]] TagSetId base_of(TagSetId id) const { return sets_[id].base; }
  [[nodiscard]] const Tag& last_of(TagSetId id) const { return tags_[sets_[id].last]; }

  // In the order in which they were added.
  [[nodiscard]] std::vector<const Tag*> tags_of(TagSetId id) const;

  // Empty if the set has no such tag. It is valid until the table changes.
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
