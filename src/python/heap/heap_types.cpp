#include "python/heap/heap_types.h"

#include <algorithm>
#include <array>

namespace pystack::python {
namespace {

using Kind = HeapType::Kind;

// Bits of `tp_flags`.
constexpr std::uint64_t kManagedWeakReferences = 1U << 3;
constexpr std::uint64_t kHasCollectorHead = 1U << 14;

// `tp_weaklistoffset` lies this far after `tp_flags`.
constexpr std::uint32_t kWeakListAfterFlags = 5 * kWord;

constexpr std::uint64_t kMaxBasicSize = 1 << 20;

constexpr auto kKindsByFlag = std::to_array<std::tuple<Objects::Family, std::string_view, Kind>>({
    {Objects::String, "str", Kind::String},
    {Objects::Bytes, "bytes", Kind::Bytes},
    {Objects::Integer, "int", Kind::Integer},
    {Objects::Tuple, "tuple", Kind::Tuple},
    {Objects::List, "list", Kind::List},
    {Objects::Dict, "dict", Kind::Dict},
    {Objects::Type, "type", Kind::Type},
});

constexpr auto kKindsByName = std::to_array<std::pair<std::string_view, Kind>>({
    {"float", Kind::Float},
    {"set", Kind::Set},
    {"frozenset", Kind::Set},
    {"collections.deque", Kind::Deque},
    {"bytearray", Kind::ByteArray},
    {"array.array", Kind::Array},
    {"numpy.ndarray", Kind::NumpyArray},
    {"_queue.SimpleQueue", Kind::SimpleQueue},
    {"_io.StringIO", Kind::StringIo},
    {"generator", Kind::Generator},
    {"coroutine", Kind::Generator},
    {"async_generator", Kind::Generator},
    {"frame", Kind::Frame},
    {"weakref", Kind::WeakReference},
    {"weakproxy", Kind::WeakReference},
    {"weakcallableproxy", Kind::WeakReference},
    {"weakref.ReferenceType", Kind::WeakReference},
    {"weakref.ProxyType", Kind::WeakReference},
    {"weakref.CallableProxyType", Kind::WeakReference},
});

}  // namespace

// The type of a type derives from `type`, which is its own type.
bool HeapTypes::is_type(Address address) const {
  if (address % kWord != 0 || !objects_.is_of(address, Objects::Type)) return false;
  const Address root = objects_.base_named(address, "type");
  return root != 0 && objects_.type_of(root) == root;
}

// Also returns the `tp_basicsize` of that base. A class of the user's may have the name of a built-in type, but not its
// module.
std::pair<Kind, std::uint64_t> HeapTypes::base_of(Address address, std::uint64_t flags) const {
  const auto& layout = objects_.layout().type;
  const auto size_of = [&](Address type) {
    return static_cast<std::uint64_t>(get(objects_.memory(), type, layout.basic_size).value_or(0));
  };
  for (const auto& [family, name, kind] : kKindsByFlag) {
    if ((flags & family) != 0) return {kind, size_of(objects_.base_of_type(address, name))};
  }
  for (const auto& [name, kind] : kKindsByName) {
    const Address base = objects_.base_of_type(address, name);
    if (base != 0 && full_name(base) == name) return {kind, size_of(base)};
  }
  return {Kind::Other, objects_.layout().object_header_size()};
}

// In `PyTypeObject`, `tp_dict` follows `tp_base`.
std::string HeapTypes::full_name(Address address) const {
  constexpr std::size_t kLongestModule = 200;
  std::string name = objects_.name_of_type(address);
  if (name.find('.') != std::string::npos) return name;
  const Address dict = objects_.word(address + objects_.layout().type.base.end());
  const Read<std::string> module = objects_.string(objects_.item(dict, "__module__").value_or(0), kLongestModule);
  return module && *module != "builtins" ? *module + '.' + name : name;
}

HeapType HeapTypes::read(Address address) const {
  const Layout& layout = objects_.layout();
  PageCache& memory = objects_.memory();
  HeapType type;
  type.name = full_name(address);
  type.flags = get(memory, address, layout.type.flags).value_or(0);
  type.basic_size = std::min(objects_.word(address + layout.type.basic_size.offset), kMaxBasicSize);
  type.item_size = std::min(objects_.word(address + layout.type.basic_size.end()), kMaxBasicSize);
  type.dict_offset = get(memory, address, layout.type.dict_offset).value_or(0);
  const bool has_managed_dict = (type.flags & layout.type.managed_dict_flag) != 0;
  if (has_managed_dict) type.shared_keys = objects_.member(address, layout.type.shared_keys);
  if ((type.flags & kHasCollectorHead) != 0 && layout.collector.size != 0) type.header_size += 2 * kWord;
  if (has_managed_dict || (type.flags & kManagedWeakReferences) != 0) type.header_size += 2 * kWord;

  const auto [kind, known_size] = base_of(address, type.flags);
  type.kind = kind;
  std::vector<bool> is_known(type.basic_size / kWord);
  const auto note = [&](Address offset) {
    const bool is_inside = offset % kWord == 0 && offset / kWord < is_known.size();
    if (is_inside) is_known[offset / kWord] = true;
    return is_inside;
  };
  note(objects_.word(address + layout.type.flags.offset + kWeakListAfterFlags));
  note(static_cast<Address>(type.dict_offset));
  const bool has_own_decoder = kind == Kind::Type || kind == Kind::Generator || kind == Kind::Frame;
  for (const Objects::Slot& slot : has_own_decoder ? std::vector<Objects::Slot>() : objects_.slots_of(address)) {
    if (note(slot.offset)) type.slots.push_back({static_cast<std::uint32_t>(slot.offset), slot.name});
  }
  // The items of a tuple, an int or a bytes object lie where the basic size of a subclass puts its own words.
  const bool has_items_first = type.item_size != 0 && kind != Kind::Other;
  // The members of these two change between versions.
  const bool is_partly_known = kind == Kind::SimpleQueue || kind == Kind::StringIo;
  const std::size_t known_words = ((is_partly_known ? layout.object_header_size() : known_size) + kWord - 1) / kWord;
  for (std::size_t word = known_words; word < is_known.size() && !has_items_first; ++word) {
    if (!is_known[word]) type.other_words.push_back(static_cast<std::uint32_t>(word * kWord));
  }
  const bool is_scalar = kind == Kind::String || kind == Kind::Bytes || kind == Kind::Integer || kind == Kind::Float;
  type.has_references = !is_scalar || has_managed_dict || type.dict_offset != 0 || !type.slots.empty();
  return type;
}

HeapType* HeapTypes::find(Address address) {
  if (const auto known = by_address_.find(address); known != by_address_.end()) return known->second;
  if (all_.size() == kMaxTypes || !is_type(address)) return nullptr;
  return by_address_[address] = &all_.emplace_back(read(address));
}

}  // namespace pystack::python
