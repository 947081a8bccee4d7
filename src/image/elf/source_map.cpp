#include "image/elf/source_map.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>

#include <algorithm>

namespace pystack::elf {
namespace {

constexpr int kMaxNesting = 128;
constexpr std::size_t kMaxRanges = 1 << 22;  // A total, since any number of DIEs may share one range list.

bool may_end_in_string(std::string_view section) {
  if (section.ends_with(".dwo")) section.remove_suffix(4);
  const std::initializer_list<std::string_view> kinds{"debug_str", "debug_line_str", "debug_info", "debug_types"};
  return std::any_of(kinds.begin(), kinds.end(), [&](std::string_view kind) { return section.ends_with(kind); });
}

// libdw may read a string past the end of its section, so we overwrite the last byte of each such section with a NUL. A
// valid section ends in one already, unless its last unit holds no function.
Dwarf* open_dwarf(const ElfFile& file) {
  Dwarf* dwarf = dwarf_begin_elf(file.get(), DWARF_C_READ, nullptr);
  std::size_t names = 0;
  elf_getshdrstrndx(file.get(), &names);
  GElf_Shdr header;
  for (Elf_Scn* next = nullptr; dwarf && (next = elf_nextscn(file.get(), next));) {
    if (gelf_getshdr(next, &header) == nullptr) continue;
    if (!may_end_in_string(bounded_name(elf_strptr(file.get(), names, header.sh_name)))) continue;
    const Elf_Data* data = elf_getdata(next, nullptr);
    if (data && data->d_buf && data->d_size > 0) static_cast<char*>(data->d_buf)[data->d_size - 1] = '\0';
  }
  return dwarf;
}

std::string name_of(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  for (const unsigned kind : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* name = dwarf_formstring(dwarf_attr_integrate(&die, kind, &attribute))) {
      return readable_name(bounded_name(name));
    }
  }
  return {};
}

Dwarf_Word number_of(Dwarf_Die& die, unsigned kind) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr_integrate(&die, kind, &attribute), &number) == 0 ? number : 0;
}

SourceFrame frame_of(Dwarf_Die& function) {
  return {name_of(function), {}, 0, static_cast<int>(number_of(function, DW_AT_decl_line))};
}

// Moves `scope` to its child block or inlined call that holds the address. Returns false if there is none.
bool enter(Dwarf_Die& scope, Address address) {
  Dwarf_Die child;
  for (int ended = dwarf_child(&scope, &child); ended == 0; ended = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && dwarf_haspc(&child, address) == 1) {
      scope = child;
      return true;
    }
  }
  return false;
}

}  // namespace

// Collects the ranges of every compilation unit. `.debug_aranges` has the same data, but Clang does not emit it.
SourceMap::SourceMap(const ElfFile& file, const ElfFile& supplement) {
  if (!file.has(".debug_info")) return;
  dwarf_.reset(open_dwarf(file));
  if (!dwarf_) return;
  const char* path = nullptr;
  const void* build_id = nullptr;
  if (dwelf_dwarf_gnu_debugaltlink(dwarf_.get(), &path, &build_id) != 0) {
    if (supplement.get() != nullptr) supplement_.reset(open_dwarf(supplement));
    if (!supplement_) return;
    dwarf_setalt(supplement_.get(), supplement_.get());
  }
  // Unless it is given a supplement, libdw opens whatever path the file names for one.
  dwarf_setalt(dwarf_.get(), supplement_ ? supplement_.get() : dwarf_.get());
  std::size_t header_size = 0;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_nextcu(dwarf_.get(), offset, &next, &header_size, nullptr, nullptr, nullptr) == 0; offset = next) {
    Dwarf_Die unit;
    if (dwarf_offdie(dwarf_.get(), offset + header_size, &unit) != nullptr) add_ranges(unit, units_);
  }
  sort(units_);
}

void SourceMap::add_ranges(Dwarf_Die die, Ranges& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (std::ptrdiff_t next = 0; ranges_read_ < kMaxRanges && (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;
       ++ranges_read_) {
    if (start != 0 && start < end) ranges.push_back({start, end, die});
  }
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
void SourceMap::add_functions(Dwarf_Die parent, int depth, Ranges& ranges) {
  Dwarf_Die child;
  for (int ended = dwarf_child(&parent, &child); ended == 0; ended = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_ranges(child, ranges);
    const bool may_hold_functions = tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
                                    tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
                                    tag == DW_TAG_lexical_block;
    if (may_hold_functions && depth < kMaxNesting) add_functions(child, depth + 1, ranges);
  }
}

void SourceMap::sort(Ranges& ranges) {
  std::sort(ranges.begin(), ranges.end(), [](const Range& a, const Range& b) { return a.start < b.start; });
}

const SourceMap::Range* SourceMap::find(const Ranges& ranges, Address address) {
  const auto after =
      std::partition_point(ranges.begin(), ranges.end(), [&](const Range& next) { return next.start <= address; });
  return after != ranges.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

std::vector<SourceFrame> SourceMap::frames_at(Address address) {
  const Range* in_unit = find(units_, address);
  if (in_unit == nullptr) return {};
  Dwarf_Die unit = in_unit->die;
  const auto [known, is_new] = functions_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    add_functions(unit, 0, known.value());
    sort(known.value());
  }

  std::vector<SourceFrame> frames(1);
  if (const Range* function = find(known->second, address)) {
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&unit, &files, nullptr);
    Dwarf_Die scope = function->die;
    frames[0] = frame_of(scope);
    for (int depth = 0; depth < kMaxNesting && enter(scope, address); ++depth) {
      if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
      frames.back().file = bounded_name(dwarf_filesrc(files, number_of(scope, DW_AT_call_file), nullptr, nullptr));
      frames.back().line = static_cast<int>(number_of(scope, DW_AT_call_line));
      frames.push_back(frame_of(scope));
    }
  }
  if (Dwarf_Line* line = dwarf_getsrc_die(&unit, address)) {
    frames.back().file = bounded_name(dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &frames.back().line);
  }
  return frames;
}

}  // namespace pystack::elf
