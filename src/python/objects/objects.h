#pragma once

#include <cstdint>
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

  struct Item {
    Address key;
    Address value;
  };

  // Where a string or a bytes object keeps its items. A null item follows them.
  struct Data {
    Address address;
    std::size_t length;
    std::size_t width;
  };

  Objects(const Layout& layout, PageCache& memory) : layout_(layout), memory_(memory) {}

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] PageCache& memory() const { return memory_; }

  // Whether the object's type has exactly this `tp_name`.
  [[nodiscard]] bool has_type(Address object, std::string_view name) const;

  [[nodiscard]] Read<Data> string_data(Address object) const;
  [[nodiscard]] Read<Data> bytes_data(Address object) const;
  [[nodiscard]] Read<std::string> string(Address object) const;
  [[nodiscard]] Read<std::vector<std::byte>> bytes(Address object) const;

  // An `int` from 0 to 2**64 - 1.
  [[nodiscard]] Read<std::uint64_t> natural(Address object) const;

  [[nodiscard]] Read<std::vector<Item>> items(Address dict) const;

  // These give null where there is no such key, attribute or global.
  [[nodiscard]] Read<Address> item(Address dict, std::string_view key) const;
  [[nodiscard]] Read<Address> attribute(Address instance, std::string_view name) const;
  [[nodiscard]] Read<Address> global(Address module, std::string_view name) const;

 private:
  [[nodiscard]] bool has_flag(Address object, std::uint64_t flag) const;

  // The items of a table of keys. A split dict or an instance keeps the values apart, in `values`.
  [[nodiscard]] Read<std::vector<Item>> items_of(Address keys, Address values) const;

  // Null if the instance has a dict instead.
  [[nodiscard]] Read<Address> values_of(Address instance, Address type, std::uint64_t flags) const;

  [[nodiscard]] Address find(const std::vector<Item>& items, std::string_view key) const;

  const Layout& layout_;
  PageCache& memory_;
};

}  // namespace pystack::python
