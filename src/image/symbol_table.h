#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace pystack {

// A longer name is cut, and ends in "…".
constexpr std::size_t kMaxNameSize = 1024;
constexpr std::size_t kMaxSymbolSize = 4 * kMaxNameSize;

// A view of a C string, which may be null, limited to `kMaxSymbolSize` bytes.
std::string_view bounded_name(const char* text);

// The name that the programmer wrote: demangled, without parameters, ABI tags, symbol versions, or the suffixes that
// compilers give to copies and parts of a function.
std::string readable_name(std::string_view symbol);

std::string cut_name(std::string_view name);

// Functions by their ranges.
class SymbolTable {
 public:
  struct Symbol {
    Address start;
    std::string_view name;
  };

  void add(Address start, std::size_t size, std::string_view name, bool exported);

  // The function whose range holds the address, never merely the nearest one. A symbol without a size matches only if
  // it begins at `function_start`.
  [[nodiscard]] std::optional<Symbol> find(Address address, Address function_start = 0);

 private:
  struct Entry {
    Address start;
    std::size_t size;
    std::uint32_t name;  // In `names_`.
    std::uint16_t name_size;
    std::uint16_t rank;  // The highest alias wins: exported, then few underscores, then short.
  };

  std::vector<Entry> entries_;
  std::string names_;
  bool sorted_ = true;
};

}  // namespace pystack
