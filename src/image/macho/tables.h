#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "image/macho/headers.h"

// The tables of the `__LINKEDIT` segment. Names are C's, without the underscore that Mach-O puts before each.
namespace pystack::macho {

// Null unless the image itself defines that symbol for the dynamic linker.
Address find_exported(PageCache& memory, const Headers& headers, std::string_view name);

// In rising order. Most linkers list them, for stripped images too. For the others, the symbols stand in.
std::vector<Address> read_function_starts(PageCache& memory, const Headers& headers);

// The symbols that an image defines. Names are read only when asked for, since the libraries of the shared cache have
// theirs scattered over one huge table.
class Symbols {
 public:
  Symbols(PageCache& memory, const Headers& headers);

  // Empty if no symbol has just that address. Among aliases, an exported one.
  [[nodiscard]] std::string name_at(Address address) const;

  // In rising order. Empty if the local ones there were stripped, since each of the rest would seem to reach too far.
  [[nodiscard]] std::vector<Address> all_within(Range range) const;

  // Null if there is none. It may read every name.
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
