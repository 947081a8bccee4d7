#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <string>
#include <vector>

#include "base/integer_map.h"
#include "image/elf/elf_file.h"

namespace pystack::elf {

// One call in the source.
struct SourceFrame {
  std::string function;  // Empty if it is not known.
  std::string file;      // Empty if it is not known.
  int line = 0;
  int first_line = 0;
};

// From addresses to functions and lines, by DWARF.
class SourceMap {
 public:
  // `supplement` is the file that `.gnu_debugaltlink` names, if that section is there. Both must outlive the map.
  SourceMap(const ElfFile& file, const ElfFile& supplement);

  // The function that holds the address, and then those that are inlined there. Empty if nothing is known.
  std::vector<SourceFrame> frames_at(Address address);

 private:
  struct Range {
    Address start;
    Address end;
    Dwarf_Die die;
  };
  using Ranges = std::vector<Range>;
  using Handle = std::unique_ptr<Dwarf, int (*)(Dwarf*)>;

  void add_ranges(Dwarf_Die die, Ranges& ranges);
  void add_functions(Dwarf_Die parent, int depth, Ranges& ranges);
  static void sort(Ranges& ranges);
  static const Range* find(const Ranges& ranges, Address address);

  Handle supplement_{nullptr, dwarf_end};
  Handle dwarf_{nullptr, dwarf_end};
  std::size_t ranges_read_ = 0;
  Ranges units_;
  IntegerMap<Ranges> functions_;  // By the offset of their unit.
};

}  // namespace pystack::elf
