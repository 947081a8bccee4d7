#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/integer_map.h"
#include "python/objects/objects.h"

namespace pystack::python {

// What a census needs of one `PyTypeObject`.
struct HeapType {
  // The built-in type that it derives from, where that decides how its objects are read.
  enum class Kind : std::uint8_t {
    Other,
    String,
    Bytes,
    Integer,
    Float,
    Tuple,
    List,
    Dict,
    Set,
    Deque,
    ByteArray,
    Array,
    NumpyArray,
    SimpleQueue,
    StringIo,
    Type,
    Generator,  // Or a coroutine.
    Frame,
    WeakReference,
  };

  struct Slot {
    std::uint32_t offset;
    Address name;  // A C string.
  };

  std::string name;  // With its module, unless that is `builtins`.
  Kind kind = Kind::Other;
  std::uint64_t flags = 0;
  std::uint64_t basic_size = 0;
  std::uint64_t item_size = 0;
  std::uint32_t header_size = 0;  // What lies before each object: a `PyGC_Head`, and the words of a managed dict.
  std::int64_t dict_offset = 0;
  Address shared_keys = 0;
  std::vector<Slot> slots;

  // The offsets of the words in an object that nothing describes. In a type written in C, some are references.
  std::vector<std::uint32_t> other_words;

  bool has_references = true;

  // Of its objects so far.
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
};

// Reads each type once.
class HeapTypes {
 public:
  static constexpr std::size_t kMaxTypes = 1 << 20;

  explicit HeapTypes(const Objects& objects) : objects_(objects) {}

  // Null if there is no type at that address.
  HeapType* at(Address address) {
    if (address != last_.first) last_ = {address, find(address)};
    return last_.second;
  }

  [[nodiscard]] const std::deque<HeapType>& all() const { return all_; }

 private:
  HeapType* find(Address address);
  [[nodiscard]] bool is_type(Address address) const;
  [[nodiscard]] std::pair<HeapType::Kind, std::uint64_t> base_of(Address address, std::uint64_t flags) const;
  [[nodiscard]] std::string full_name(Address address) const;
  [[nodiscard]] HeapType read(Address address) const;

  const Objects& objects_;
  std::deque<HeapType> all_;
  IntegerMap<HeapType*> by_address_;
  std::pair<Address, HeapType*> last_{0, nullptr};
};

}  // namespace pystack::python
