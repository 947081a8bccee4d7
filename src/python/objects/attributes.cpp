// The attributes of instances and modules.
#include <algorithm>
#include <utility>

#include "python/objects/objects.h"

namespace pystack::python {
namespace {

// `PyMemberDef`, which the stable ABI fixes.
constexpr std::size_t kMemberSize = 40;
constexpr Field<Address> kMemberName{0};
constexpr Field<std::int32_t> kMemberType{8};
constexpr Field<Address> kMemberOffset{16};
// `T_OBJECT` and `T_OBJECT_EX`.
constexpr std::int32_t kObjectOrNone = 6;
constexpr std::int32_t kObjectOrError = 16;

constexpr std::size_t kMaxMembers = 1024;

}  // namespace

Address Objects::module(Address interpreter, std::string_view name) const {
  return item(member(interpreter, layout_.interpreter.modules), name).value_or(0);
}

Read<std::vector<std::string>> Objects::module_files(Address interpreter) const {
  TRY_SET(const std::vector<Item> modules, items(member(interpreter, layout_.interpreter.modules)));
  std::vector<std::string> files;
  for (const Item& next : modules) {
    Read<std::string> file = string(global(next.value, "__file__").value_or(0));
    if (file) files.push_back(std::move(*file));
  }
  return files;
}

// In `PyTypeObject`, `tp_dict` follows `tp_base`.
Address Objects::class_attribute(Address instance, std::string_view name) const {
  Address type = type_of(instance);
  for (int count = 0; type != 0 && count < kMaxBases; ++count, type = member(type, layout_.type.base)) {
    if (const Address found = item(word(type + layout_.type.base.end()), name).value_or(0)) return found;
  }
  return 0;
}

Read<Address> Objects::global(Address module, std::string_view name) const {
  TRY_SET(const Address dict, get(memory_, module, layout_.module.dict));
  return item(dict, name);
}

// With `Py_TPFLAGS_INLINE_VALUES` the values follow the object. With only `Py_TPFLAGS_MANAGED_DICT`, a word before the
// object points to them. In 3.12 that word is a `PyDictOrValues`, which is odd if it holds values.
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

Read<std::vector<Objects::Item>> Objects::own_items(Address instance, AtMost at_most) const {
  TRY_SET(const Address type, get(memory_, instance, layout_.object.type));
  TRY_SET(const std::uint64_t flags, get(memory_, type, layout_.type.flags));
  TRY_SET(const Address values, values_of(instance, type, flags));
  if (values != 0) return items_of(member(type, layout_.type.shared_keys), values, at_most);
  Address slot = instance - layout_.object.managed_dict_before;
  if (!(flags & layout_.type.managed_dict_flag)) {
    TRY_SET(const std::int64_t offset, get(memory_, type, layout_.type.dict_offset));
    if (offset <= 0) return {};
    slot = instance + static_cast<Address>(offset);
  }
  TRY_SET(const Address dict, get_word(memory_, slot));
  return dict == 0 ? std::vector<Item>() : items(dict, at_most);
}

std::vector<Objects::Slot> Objects::slots_of(Address type) const {
  std::vector<Slot> found;
  std::size_t seen = 0;
  for (int count = 0; type != 0 && count < kMaxBases; ++count, type = member(type, layout_.type.base)) {
    Address entry = member(type, layout_.type.members);
    for (; member(entry, kMemberName) != 0 && seen++ < kMaxMembers; entry += kMemberSize) {
      const std::int32_t kind = get(memory_, entry, kMemberType).value_or(0);
      if (kind != kObjectOrNone && kind != kObjectOrError) continue;
      found.push_back({member(entry, kMemberName), member(entry, kMemberOffset)});
    }
  }
  return found;
}

Read<Address> Objects::attribute(Address instance, std::string_view name) const {
  TRY_SET(const std::vector<Item> own, own_items(instance, {}));
  if (const Address value = find(own, name)) return value;
  for (const Slot& slot : slots_of(type_of(instance))) {
    if (const Address value = is_text(slot.name, name) ? word(instance + slot.offset) : 0) return value;
  }
  return 0;
}

Address Objects::follow(Address instance, std::string_view path) const {
  while (instance != 0 && !path.empty()) {
    const std::string_view name = path.substr(0, path.find('.'));
    path.remove_prefix(std::min(path.size(), name.size() + 1));
    const Address object = std::exchange(instance, attribute(instance, name).value_or(0));
    if (instance == 0 && is_of(object, Dict)) instance = item(object, name).value_or(0);
  }
  return instance;
}

}  // namespace pystack::python
