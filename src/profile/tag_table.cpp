#include "profile/tag_table.h"

#include <algorithm>

namespace pystack {

TagId TagTable::intern(std::string_view key, std::string_view value, StackId stack) {
  const std::hash<std::string_view> hash;
  for (std::uint64_t place = hash(key) * 31 + hash(value) + MixingHash()(stack);; ++place) {
    const auto [entry, is_new] = tag_ids_.try_emplace(place, static_cast<TagId>(tags_.size()));
    if (is_new) tags_.push_back({std::string(key), std::string(value), stack});
    const Tag& found = tags_[entry->second];
    if (is_new || (found.key == key && found.value == value && found.stack == stack)) return entry->second;
  }
}

TagSetId TagTable::with(TagSetId base, TagId tag) {
  const auto [entry, is_new] = set_ids_.try_emplace(pair_key(base, tag), static_cast<TagSetId>(sets_.size()));
  if (is_new) sets_.push_back({base, tag});
  return entry->second;
}

TagId TagTable::add_pending(std::string_view key) {
  tags_.push_back({std::string(key), {}});
  return static_cast<TagId>(tags_.size() - 1);
}

std::vector<const Tag*> TagTable::tags_of(TagSetId id) const {
  std::vector<const Tag*> tags;
  for (; id != kNoTags; id = base_of(id)) {
    if (!last_of(id).value.empty()) tags.push_back(&last_of(id));
  }
  std::reverse(tags.begin(), tags.end());
  return tags;
}

const Tag* TagTable::find(TagSetId id, std::string_view key) const {
  for (; id != kNoTags; id = base_of(id)) {
    if (last_of(id).key == key) return &last_of(id);
  }
  return nullptr;
}

std::string_view TagTable::value_of(TagSetId id, std::string_view key) const {
  const Tag* tag = find(id, key);
  return tag == nullptr ? std::string_view() : tag->value;
}

}  // namespace pystack
