#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "image/macho/headers.h"

// The tables of the `__LINKEDIT` segment. Names are C's, without the underscore that Mach-O puts before each.
namespace pystack::macho {

// Searches the export trie. Returns 0 unless the image itself defines the symbol.
Address find_exported(PageCache& memory, const Headers& headers, std::string_view name);

// The start of each function, in ascending order. Most linkers emit LC_FUNCTION_STARTS, which survives stripping.
// Without it, the symbols are used.
std::vector<Address> read_function_starts(PageCache& memory, const Headers& headers);

// The symbols that an image defines. Names are read only when asked for, since the libraries of the shared cache have
// theirs scattered over one huge table.
class Symbols {
 public:
  Symbols(PageCache& memory, const Headers& headers);

  // The name of the symbol at exactly this address, or empty. Among aliases, an exported one is preferred.
  [[nodiscard]] std::string name_at(Address address) const;

  // The symbols' addresses in the range, in ascending order. Empty if the local symbols were stripped, since the
  // remaining functions would then seem to extend over the missing ones.
  [[nodiscard]] std::vector<Address> all_within(Range range) const;

  // Returns 0 if there is no such symbol. This is slow: it may read every name.
  [[nodiscard]] Address find(std::string_view name) const;

 private:
  struct Entry {
    Address address;
    bool is_local;
    std::uint32_t name;  // In `names_`.
  };

  [[nodiscard]] std::string name_of(const Entry& entry) const;

  PageCache& memory_;
  Range names_;
  std::vector<Entry> entries_;
};

}  // namespace pystack::macho
