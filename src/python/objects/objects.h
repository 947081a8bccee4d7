#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/page_cache.h"

namespace pystack::python {

// Reads Python objects of the target by their address.
class Objects {
 public:
  // Characters of a name or a path. A longer string is cut, and ends in "…".
  static constexpr std::size_t kMaxStringLength = 16384;
  static constexpr std::int64_t kMaxBytesSize = 64 << 20;
  static constexpr std::int64_t kMaxDictEntries = 4 << 20;
  static constexpr std::size_t kMaxItems = 16 << 20;  // Of a sequence; slots of a set.

  static constexpr int kDigitBits = 30;

  // Bits of `tp_flags`, which the stable ABI fixes.
  enum Family : std::uint64_t {
    Integer = 1U << 24,
    List = 1U << 25,
    Tuple = 1U << 26,
    Bytes = 1U << 27,
    String = 1U << 28,
    Dict = 1U << 29,
    Exception = 1U << 30,
    Type = 1U << 31,
  };

  struct Item {
    Address key;
    Address value;
  };

  struct Attribute {
    std::string_view name;
    Address value;
  };

  struct Slot {
    Address name;  // A C string.
    Address offset;
  };

  struct Digits {
    bool negative;
    std::uint64_t count;
    Address address;
  };

  // Where a `PyUnicodeObject` or a `PyBytesObject` keeps its characters, each of `width` bytes. A null character
  // follows them.
  struct Data {
    Address address;
    std::size_t length;
    std::size_t width;
  };

  Objects(const Layout& layout, PageCache& memory) : layout_(layout), memory_(memory) {}

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] PageCache& memory() const { return memory_; }

  // These, like all functions here that return a plain `Address`, give null for what cannot be read.
  [[nodiscard]] Address word(Address address) const { return get_word(memory_, address).value_or(0); }
  [[nodiscard]] Address member(Address object, Field<Address> field) const {
    return object == 0 ? 0 : get(memory_, object, field).value_or(0);
  }
  [[nodiscard]] Address type_of(Address object) const { return member(object, layout_.object.type); }

  // The first field after the `PyObject` header, such as a cell's `ob_ref` or a weak reference's `wr_object`.
  [[nodiscard]] Address first_member(Address object) const { return member(object, {layout_.object_header_size()}); }

  // Whether the object's type has exactly this `tp_name`.
  [[nodiscard]] bool has_type(Address object, std::string_view name) const;
  [[nodiscard]] bool is_of(Address object, Family family) const;

  // The first type along `tp_base`, from this type or from the object's, that has exactly this `tp_name`. Else null.
  [[nodiscard]] Address base_of_type(Address type, std::string_view name) const;
  [[nodiscard]] Address base_named(Address object, std::string_view name) const {
    return base_of_type(type_of(object), name);
  }
  [[nodiscard]] bool is_instance(Address object, std::string_view name) const { return base_named(object, name) != 0; }

  // Whether the C string at `characters` equals `text`.
  [[nodiscard]] bool is_text(Address characters, std::string_view text) const;

  // Both are empty if they cannot be read.
  [[nodiscard]] std::string c_string(Address characters) const;
  [[nodiscard]] std::string name_of_type(Address type) const;

  [[nodiscard]] Read<Data> string_data(Address object) const;
  [[nodiscard]] Read<Data> bytes_data(Address object) const;
  [[nodiscard]] Read<std::string> string(Address object, std::size_t max_length = kMaxStringLength) const;
  [[nodiscard]] Read<std::vector<std::byte>> bytes(Address object) const;

  [[nodiscard]] Read<Digits> digits(Address integer) const;

  // An `int` from 0 to 2**64 - 1.
  [[nodiscard]] Read<std::uint64_t> natural(Address object) const;

  // Without `at_most`, these fail with TooLarge past their limit. With it, they give up to that many of the first
  // items.
  using AtMost = std::optional<std::size_t>;
  [[nodiscard]] Read<std::vector<Item>> items(Address dict, AtMost at_most = {}) const;
  [[nodiscard]] Read<std::vector<Address>> sequence(Address list_or_tuple, AtMost at_most = {}) const;
  [[nodiscard]] Read<std::vector<Address>> set_items(Address set, AtMost at_most = {}) const;

  // The items of the instance's `__dict__`, whether or not a dict object has been made for them.
  [[nodiscard]] Read<std::vector<Item>> own_items(Address instance, AtMost at_most) const;

  // The instance's `PyDictValues`, inline or managed. Null if it has a real dict instead. `flags` are its type's.
  [[nodiscard]] Read<Address> values_of(Address instance, Address type, std::uint64_t flags) const;

  // The members for objects that `tp_members` of the type and its bases describe, such as `__slots__`.
  [[nodiscard]] std::vector<Slot> slots_of(Address type) const;

  // These give null where there is no such key, attribute or global.
  [[nodiscard]] Read<Address> item(Address dict, std::string_view key) const;
  [[nodiscard]] Read<Address> attribute(Address instance, std::string_view name) const;
  [[nodiscard]] Address class_attribute(Address instance, std::string_view name) const;
  [[nodiscard]] Read<Address> global(Address module, std::string_view name) const;

  // `attribute`, or for a dict `item`, along a path such as "_transport._sock_fd". An empty path gives the object
  // itself.
  [[nodiscard]] Address follow(Address instance, std::string_view path) const;

  // The `__file__` of each module in that interpreter's `sys.modules`.
  [[nodiscard]] Read<std::vector<std::string>> module_files(Address interpreter) const;

  // An entry of that interpreter's `sys.modules`.
  [[nodiscard]] Address module(Address interpreter, std::string_view name) const;

 private:
  static constexpr int kMaxBases = 64;

  // The items of a `PyDictKeysObject`. For a split dict or an instance, `values` is the `PyDictValues` that holds the
  // values; otherwise it is null.
  [[nodiscard]] Read<std::vector<Item>> items_of(Address keys, Address values, AtMost at_most) const;

  [[nodiscard]] Address find(const std::vector<Item>& items, std::string_view key) const;

  const Layout& layout_;
  PageCache& memory_;

  // By the hash of its text: where `find` last found a key. Names are interned, so this mostly spares it to read the
  // other keys.
  mutable std::array<Address, 64> last_keys_{};
};

}  // namespace pystack::python
