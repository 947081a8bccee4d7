#include "python/inspect/value_hasher.h"

#include <algorithm>
#include <array>

namespace pystack::python {
namespace {

constexpr std::size_t kMaxBytes = 128;  // Of each value.
constexpr std::size_t kMaxLoops = 4;

constexpr std::array<std::string_view, 9> kIterators{"range_iterator",    "list_iterator",    "tuple_iterator",
                                                     "set_iterator",      "dict_keyiterator", "dict_valueiterator",
                                                     "dict_itemiterator", "enumerate",        "itertools.count"};

}  // namespace

bool ValueHasher::add_value(Address object) {
  if (const Read<Objects::Digits> number = objects_.digits(object)) {
    add_bytes(number->address, number->count * sizeof(std::uint32_t));
  } else if (const Read<Objects::Data> text = objects_.string_data(object)) {
    add_bytes(text->address, text->length * text->width);
  } else if (const Read<Objects::Data> bytes = objects_.bytes_data(object)) {
    add_bytes(bytes->address, bytes->length);
  } else if (objects_.has_type(object, "float")) {
    add(objects_.first_member(object));
  } else {
    return false;
  }
  return true;
}

// A `for` keeps its iterator at the bottom of the value stack, where no callee can advance it unless it has other
// references. Its members hold its place.
void ValueHasher::add_loops(const LiveFrame& frame) {
  const Layout& layout = objects_.layout();
  for (std::size_t slot = 0; slot < std::min(kMaxLoops, frame.code->stack_size / kWord); ++slot) {
    const Address iterator = variables_.operand(frame, slot);
    const Address type = objects_.type_of(iterator);
    const std::string name = objects_.name_of_type(type);
    if (std::find(kIterators.begin(), kIterators.end(), name) == kIterators.end()) return;
    const auto size = static_cast<std::size_t>(get(objects_.memory(), type, layout.type.basic_size).value_or(0));
    if (static_cast<std::uint32_t>(get(objects_.memory(), iterator, layout.object.references).value_or(0)) == 1)
      add_bytes(iterator + layout.object_header_size(), size - layout.object_header_size());
  }
}

void ValueHasher::add_bytes(Address address, std::size_t size) {
  size = std::min(size, kMaxBytes);
  if (const std::byte* bytes = objects_.memory().view(address, size))
    add(std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes), size}));
}

}  // namespace pystack::python
