// Dicts, and the attributes of instances and modules.
#include "python/objects/objects.h"

namespace pystack::python {
namespace {

constexpr std::uint64_t kIsDict = 1U << 29;  // A bit of `tp_flags`, which the stable ABI fixes.
constexpr std::uint8_t kAnyKeys = 0;         // Only a table of this kind stores each key's hash.

std::uint64_t index_width(std::uint64_t slots) { return slots <= 0xFF ? 1 : slots <= 0xFFFF ? 2 : 4; }

}  // namespace

Read<std::vector<Objects::Item>> Objects::items_of(Address keys, Address values) const {
  TRY_SET(const std::uint8_t log2_index_bytes, get(memory_, keys, layout_.keys.log2_index_bytes));
  TRY_SET(const std::uint8_t kind, get(memory_, keys, layout_.keys.kind));
  TRY_SET(const std::int64_t count, get(memory_, keys, layout_.keys.entry_count));
  TRY_SET(const std::uint64_t slots, get(memory_, keys, layout_.keys.size));
  if (count < 0 || log2_index_bytes >= 64) return fail(Fault::Malformed);
  if (count > kMaxDictEntries) return fail(Fault::TooLarge);

  const std::size_t entry_size = (kind == kAnyKeys ? 3 : 2) * kWord;
  const std::uint64_t index_bytes = layout_.keys.size ? slots * index_width(slots) : Address{1} << log2_index_bytes;
  const Address first_entry = keys + layout_.keys.indices + index_bytes;
  TRY_SET(const auto entries, memory_.copy(first_entry, static_cast<std::size_t>(count) * entry_size));
  std::vector<Item> found;
  for (std::size_t index = 0; index < static_cast<std::size_t>(count); ++index) {
    const std::byte* end = entries.data() + (index + 1) * entry_size;
    Item next{load<Address>(end - 2 * kWord), load<Address>(end - kWord)};
    if (values != 0) next.value = get_word(memory_, values + layout_.values.items + index * kWord).value_or(0);
    if (next.key != 0 && next.value != 0) found.push_back(next);
  }
  return found;
}

Read<std::vector<Objects::Item>> Objects::items(Address dict) const {
  if (!has_flag(dict, kIsDict)) return fail(Fault::Malformed);
  TRY_SET(const Address keys, get(memory_, dict, layout_.dict.keys));
  TRY_SET(const Address values, get(memory_, dict, layout_.dict.values));
  return items_of(keys, values);
}

Address Objects::find(const std::vector<Item>& items, std::string_view key) const {
  for (const Item& next : items) {
    const bool same_length = get(memory_, next.key, layout_.string.length) == static_cast<std::int64_t>(key.size());
    if (same_length && string(next.key) == key) return next.value;
  }
  return 0;
}

Read<Address> Objects::item(Address dict, std::string_view key) const {
  TRY_SET(const std::vector<Item> all, items(dict));
  return find(all, key);
}

Read<Address> Objects::global(Address module, std::string_view name) const {
  TRY_SET(const Address dict, get(memory_, module, layout_.module.dict));
  return item(dict, name);
}

Read<Address> Objects::values_of(Address instance, Address type, std::uint64_t flags) const {
  if (flags & layout_.type.inline_values_flag) {
    TRY_SET(const std::int64_t size, get(memory_, type, layout_.type.basic_size));
    const Address values = instance + static_cast<Address>(size);
    return get(memory_, values, layout_.values.valid).value_or(0) != 0 ? values : 0;
  }
  if (!(flags & layout_.type.managed_dict_flag)) return 0;
  if (layout_.object.managed_values_before != 0)
    return get_word(memory_, instance - layout_.object.managed_values_before);
  TRY_SET(const Address word, get_word(memory_, instance - layout_.object.managed_dict_before));
  return word & 1 ? word + 1 : 0;
}

Read<Address> Objects::attribute(Address instance, std::string_view name) const {
  TRY_SET(const Address type, get(memory_, instance, layout_.object.type));
  TRY_SET(const std::uint64_t flags, get(memory_, type, layout_.type.flags));
  TRY_SET(const Address values, values_of(instance, type, flags));
  if (values != 0) {
    TRY_SET(const Address keys, get(memory_, type, layout_.type.shared_keys));
    TRY_SET(const std::vector<Item> all, items_of(keys, values));
    return find(all, name);
  }
  Address slot = instance - layout_.object.managed_dict_before;
  if (!(flags & layout_.type.managed_dict_flag)) {
    TRY_SET(const std::int64_t offset, get(memory_, type, layout_.type.dict_offset));
    if (offset <= 0) return 0;
    slot = instance + static_cast<Address>(offset);
  }
  TRY_SET(const Address dict, get_word(memory_, slot));
  return dict == 0 ? 0 : item(dict, name);
}

}  // namespace pystack::python
