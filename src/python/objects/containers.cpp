// `PyDictObject`, `PyListObject`, `PyTupleObject` and `PySetObject`.
#include <algorithm>

#include "python/objects/objects.h"

namespace pystack::python {
namespace {

// A read with `at_most` scans at most this many entries of a table, of which some may be empty or deleted.
constexpr std::size_t kMaxEntriesScanned = 4096;

constexpr std::uint8_t kAnyKeys = 0;  // `DICT_KEYS_GENERAL`, the only `dk_kind` whose entries have `me_hash`.

std::uint64_t index_width(std::uint64_t slots) { return slots <= 0xFF ? 1 : slots <= 0xFFFF ? 2 : 4; }

}  // namespace

Read<std::vector<Objects::Item>> Objects::items_of(Address keys, Address values, AtMost at_most) const {
  TRY_SET(const std::uint8_t log2_index_bytes, get(memory_, keys, layout_.keys.log2_index_bytes));
  TRY_SET(const std::uint8_t kind, get(memory_, keys, layout_.keys.kind));
  TRY_SET(std::int64_t count, get(memory_, keys, layout_.keys.entry_count));
  TRY_SET(const std::uint64_t slots, get(memory_, keys, layout_.keys.size));
  if (count < 0 || log2_index_bytes >= 64) return fail(Fault::Malformed);
  if (at_most) count = std::min(count, std::int64_t{kMaxEntriesScanned});
  if (count > kMaxDictEntries) return fail(Fault::TooLarge);

  // `dk_indices` is followed by `dk_nentries` of `PyDictKeyEntry` or `PyDictUnicodeEntry`. Both end in `me_key` and
  // `me_value`.
  const std::size_t entry_size = (kind == kAnyKeys ? 3 : 2) * kWord;
  const std::uint64_t index_bytes = layout_.keys.size ? slots * index_width(slots) : Address{1} << log2_index_bytes;
  const Address first_entry = keys + layout_.keys.indices + index_bytes;
  // All entries are copied at once. The first few come through the cache, however many follow them.
  TRY_SET(const auto entries, memory_.copy(first_entry, at_most ? 0 : static_cast<std::size_t>(count) * entry_size));
  std::vector<Item> found;
  found.reserve(std::min(static_cast<std::size_t>(count), at_most.value_or(kMaxEntriesScanned)));
  for (std::size_t index = 0; index < static_cast<std::size_t>(count) && found.size() != at_most; ++index) {
    const std::byte* entry =
        at_most ? memory_.view(first_entry + index * entry_size, entry_size) : &entries[index * entry_size];
    if (entry == nullptr) return fail(Fault::Unmapped);
    const std::byte* end = entry + entry_size;
    Item next{load<Address>(end - 2 * kWord), load<Address>(end - kWord)};
    if (values != 0) next.value = get_word(memory_, values + layout_.values.items + index * kWord).value_or(0);
    if (next.key != 0 && next.value != 0) found.push_back(next);
  }
  return found;
}

Read<std::vector<Objects::Item>> Objects::items(Address dict, AtMost at_most) const {
  if (!is_of(dict, Dict)) return fail(Fault::Malformed);
  TRY_SET(const Address keys, get(memory_, dict, layout_.dict.keys));
  TRY_SET(const Address values, get(memory_, dict, layout_.dict.values));
  return items_of(keys, values, at_most);
}

Address Objects::find(const std::vector<Item>& items, std::string_view key) const {
  const auto has_key = [&](const Item& next) {
    const bool same_length = get(memory_, next.key, layout_.string.length) == static_cast<std::int64_t>(key.size());
    return same_length && string(next.key) == key;
  };
  Address& last = last_keys_.at(std::hash<std::string_view>()(key) % last_keys_.size());
  auto found = std::find_if(items.begin(), items.end(), [&](const Item& next) { return next.key == last; });
  if (found == items.end() || !has_key(*found)) found = std::find_if(items.begin(), items.end(), has_key);
  if (found == items.end()) return 0;
  last = found->key;
  return found->value;
}

Read<Address> Objects::item(Address dict, std::string_view key) const {
  TRY_SET(const std::vector<Item> all, items(dict));
  return find(all, key);
}

Read<std::vector<Address>> Objects::sequence(Address list_or_tuple, AtMost at_most) const {
  const bool is_list = is_of(list_or_tuple, List);
  if (!is_list && !is_of(list_or_tuple, Tuple)) return fail(Fault::Malformed);
  TRY_SET(const std::int64_t size, get(memory_, list_or_tuple, layout_.sequence.size));
  if (size < 0) return fail(Fault::Malformed);
  const std::size_t count = std::min(static_cast<std::size_t>(size), at_most.value_or(kMaxItems + 1));
  if (count > kMaxItems) return fail(Fault::TooLarge);
  const Address first =
      is_list ? member(list_or_tuple, layout_.sequence.list_items) : list_or_tuple + layout_.sequence.tuple_items;
  std::vector<Address> found;
  found.reserve(std::min(count, kMaxEntriesScanned));
  for (std::size_t index = 0; index < count; ++index) {
    TRY_SET(const Address next, get_word(memory_, first + index * kWord));
    found.push_back(next);
  }
  return found;
}

Read<std::vector<Address>> Objects::set_items(Address set, AtMost at_most) const {
  constexpr Address kHashOfDeleted = ~Address{0};
  if (!is_instance(set, "set") && !is_instance(set, "frozenset")) return fail(Fault::Malformed);
  TRY_SET(const std::uint64_t mask, get(memory_, set, layout_.set.mask));
  const std::uint64_t last = at_most ? std::min(mask, std::uint64_t{kMaxEntriesScanned}) : mask;
  if (last >= kMaxItems) return fail(Fault::TooLarge);
  // Each `setentry` is a key and its hash.
  const Address table = member(set, layout_.set.table);
  std::vector<Address> found;
  for (std::uint64_t index = 0; index <= last && found.size() != at_most; ++index) {
    const std::byte* entry = memory_.view(table + index * 2 * kWord, 2 * kWord);
    if (entry == nullptr) return fail(Fault::Unmapped);
    if (load<Address>(entry) != 0 && load<Address>(entry + kWord) != kHashOfDeleted)
      found.push_back(load<Address>(entry));
  }
  return found;
}

}  // namespace pystack::python
