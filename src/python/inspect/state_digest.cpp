#include "python/inspect/state_digest.h"

#include <algorithm>

#include "base/source_path.h"
#include "python/inspect/value_hasher.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxFrames = 32;
constexpr std::size_t kMaxVariables = 64;
constexpr std::size_t kMaxItems = 64;
constexpr std::size_t kMaxGlobals = 1024;
constexpr std::size_t kMaxObjects = 4096;
constexpr int kDepth = 4;

class StateHasher {
 public:
  explicit StateHasher(const Variables& variables)
      : variables_(variables), objects_(variables.objects()), layout_(objects_.layout()), hasher_(variables) {}

  std::uint64_t of(std::span<const LiveFrame> frames) && {
    std::vector<Address> namespaces;
    for (std::size_t left = frames.size(); left > 0 && frames.size() - left < kMaxFrames; --left) {
      const LiveFrame& frame = frames[left - 1];
      hasher_.add(frame.code->address);
      hasher_.add_loops(frame);
      const std::vector<Objects::Attribute> all = variables_.all(frame);
      for (std::size_t index = 0; index < std::min(all.size(), kMaxVariables); ++index) add(all[index].value, kDepth);
      const Address globals = objects_.member(frame.address, layout_.frame.globals());
      if (!is_in_library(frame.code->function.file) && std::ranges::count(namespaces, globals) == 0)
        namespaces.push_back(globals);
    }
    for (const Address globals : namespaces) add_values(objects_.items(globals, kMaxGlobals), kDepth);
    // Breadth first, so that the limit cuts only what lies deepest. Opening an object may add to the list.
    for (std::size_t opened = 0; opened < objects_found_.size();) {
      const auto [object, depth] = objects_found_[opened++];
      open(object, depth);
    }
    return hasher_.hash();
  }

 private:
  void add_values(const Read<std::vector<Objects::Item>>& items, int depth) {
    if (!items) return;
    for (const Objects::Item& item : *items) add(item.value, depth);
  }

  // `depth` is how many levels of containers and instances may still be opened.
  void add(Address object, int depth) {
    if (object != 0 && objects_found_.size() < kMaxObjects) objects_found_.emplace_back(object, depth);
  }

  void open(Address object, int depth) {
    if (objects_found_.size() == kMaxObjects) depth = 0;
    const Address type = objects_.type_of(object);
    hasher_.add(type);
    if (hasher_.add_value(object)) return;
    if (objects_.is_of(object, Objects::Dict)) {
      hasher_.add(objects_.word(object + layout_.dict.used.offset));
      if (depth > 0) add_values(objects_.items(object, kMaxItems), depth - 1);
    } else if (objects_.is_of(object, Objects::List) || objects_.is_of(object, Objects::Tuple)) {
      hasher_.add(objects_.first_member(object));
      if (depth == 0) return;
      for (const Address item : objects_.sequence(object, kMaxItems).value_or(std::vector<Address>()))
        add(item, depth - 1);
    } else if (const Kind kind = kind_of(type); kind == Kind::Counted) {
      hasher_.add(objects_.first_member(object));
      hasher_.add(objects_.word(object + layout_.object_header_size() + kWord));
    } else if (kind == Kind::Instance && depth > 0) {
      add_values(objects_.own_items(object, kMaxItems), depth - 1);
      for (const Objects::Slot& slot : objects_.slots_of(type)) add(objects_.word(object + slot.offset), depth - 1);
    }
  }

  enum class Kind : std::uint8_t {
    Counted,   // One of its first two members is a size or a count.
    Instance,  // Of a class that is written in Python.
    Opaque,
  };

  Kind kind_of(Address type) {
    constexpr std::uint32_t kHeapType = 1 << 9;  // Py_TPFLAGS_HEAPTYPE
    const auto [entry, is_new] = kinds_.try_emplace(type, Kind::Opaque);
    if (!is_new) return entry->second;
    const std::string name = objects_.name_of_type(type);
    if (name == "set" || name == "bytearray" || name == "collections.deque" || name == "itertools.count" ||
        name == "itertools.repeat") {
      entry.value() = Kind::Counted;
    } else if ((get(objects_.memory(), type, layout_.type.flags).value_or(0) & kHeapType) != 0 &&
               objects_.base_of_type(type, "type") == 0) {
      entry.value() = Kind::Instance;
    }
    return entry->second;
  }

  const Variables& variables_;
  const Objects& objects_;
  const Layout& layout_;
  ValueHasher hasher_;
  IntegerMap<Kind> kinds_;  // By the type.
  std::vector<std::pair<Address, int>> objects_found_;
};

}  // namespace

std::uint64_t state_digest(const Variables& variables, std::span<const LiveFrame> frames) {
  return StateHasher(variables).of(frames);
}

}  // namespace pystack::python
