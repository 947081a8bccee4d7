#pragma once

#include <vector>

#include "python/heap/heap_types.h"

namespace pystack::python {

// One reference from an object to another.
struct Reference {
  enum class Kind : std::uint8_t {
    Item,       // A key, a value or an element of a container.
    Attribute,  // `name` is a Python string.
    Slot,       // `name` is a C string.
    Internal,   // It counts as part of the object.
    OwnDict,    // The `__dict__`. If the visitor returns true, its values follow as attributes.
    Guess,      // A word in an object of a C type. It may be no reference at all.
  };

  Address object = 0;
  Kind kind = Kind::Item;
  Address name = 0;
};

// Reads the size and the references of any object. The target may free or change it meanwhile.
class ObjectReader {
 public:
  class Visitor {
   public:
    Visitor() = default;
    Visitor(const Visitor&) = delete;
    Visitor& operator=(const Visitor&) = delete;

    // False ends the walk over this object. It may read the target, but must not call `visit_references`.
    virtual bool visit(const Reference& reference) = 0;

   protected:
    ~Visitor() = default;
  };

  ObjectReader(const Objects& objects, HeapTypes& types)
      : objects_(objects), layout_(objects.layout()), memory_(objects.memory()), types_(types) {}

  // Null if there is no live object at that address.
  HeapType* type_of(Address object, bool is_guess = false);

  // As `sys.getsizeof`, with the values of an instance's attributes. Nullopt if what it claims cannot be true.
  std::optional<std::uint64_t> size_of(Address object, const HeapType& type);

  // Returns how many items of a container it has missed, because that changed.
  std::uint64_t visit_references(Address object, const HeapType& type, Visitor& visitor);

 private:
  // An array of entries in the target, each of which begins with `used` references.
  struct Table {
    Address start = 0;
    std::uint64_t count = 0;
    std::size_t stride = kWord;
    std::size_t used = 1;
  };

  struct Keys {
    Table entries;           // From the key of the first.
    std::uint64_t size = 0;  // 0 if other dicts share it.
  };

  [[nodiscard]] Address word(Address address) const { return objects_.word(address); }
  [[nodiscard]] Address field(Address object, std::size_t index) const {
    return word(object + layout_.object_header_size() + index * kWord);
  }
  [[nodiscard]] Keys keys_at(Address keys) const;
  [[nodiscard]] Address values_of(Address object, const HeapType& type) const;
  [[nodiscard]] Address dict_of(Address object, const HeapType& type) const;
  [[nodiscard]] std::uint64_t item_count(Address object, const HeapType& type) const;
  [[nodiscard]] Table numpy_buffer(Address array) const;
  [[nodiscard]] Table ring_of(Address queue) const;
  [[nodiscard]] Table frame_words(Address object, const HeapType& type) const;
  [[nodiscard]] std::pair<Address, std::uint64_t> buffer_of(Address object, const HeapType& type) const;

  bool read_block(Address start, std::size_t size);
  template <class Locate, class Visit>
  std::uint64_t each_entry(Locate locate, Visit visit);
  template <class Locate, class IsUsed, class Visit>
  std::uint64_t each_in_hash_table(Locate locate, Address length, IsUsed is_used, Visit visit);
  template <class Locate>
  std::uint64_t visit_words(Locate locate, Reference::Kind kind, Visitor& visitor);
  void visit_values(Address keys, Address values, Reference::Kind kind, Visitor& visitor);
  std::uint64_t visit_dict(Address dict, Reference::Kind kind, Visitor& visitor);
  std::uint64_t visit_set(Address set, Visitor& visitor);
  std::uint64_t visit_deque(Address deque, Visitor& visitor);
  std::uint64_t visit_contents(Address object, const HeapType& type, Visitor& visitor);

  const Objects& objects_;
  const Layout& layout_;
  PageCache& memory_;
  HeapTypes& types_;
  std::vector<std::byte> block_;
  IntegerMap<std::vector<Address>> shared_names_;  // By the address of a `PyDictKeysObject` that dicts share.
};

}  // namespace pystack::python
