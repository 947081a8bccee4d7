#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "target/page_cache.h"

// Mach-O is read from the target's memory alone. System libraries exist only inside dyld's shared cache, and for a
// universal binary, memory holds just the slice that was loaded.
namespace pystack::macho {

enum class Cpu : std::uint8_t { X86, Arm };

// Addresses in the target.
struct Range {
  Address start = 0;
  std::uint64_t size = 0;

  [[nodiscard]] Address end() const { return start + size; }
  [[nodiscard]] bool holds(Address address) const { return address - start < size; }
};

struct Section {
  std::string segment;
  std::string name;
  Range range;
  bool holds_stubs = false;  // S_SYMBOL_STUBS: jumps to other libraries.
};

// What the header and the load commands of a loaded image say.
struct Headers {
  Cpu cpu = Cpu::Arm;
  Address start = 0;
  Address slide = 0;     // What the loader has added to each address.
  std::size_t size = 0;  // The size of the header and the load commands.
  Range text;
  Range data;
  std::vector<Section> sections;

  // The tables of the `__LINKEDIT` segment. One that is missing, or lies outside it, is empty.
  Range exports;
  Range symbols;
  Range names;
  Range function_starts;

  [[nodiscard]] const Section* section_at(Address address) const;
};

// Fails as `open_image` does.
Result<Headers> read_headers(PageCache& memory, Address start);

}  // namespace pystack::macho
