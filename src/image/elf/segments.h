#pragma once

#include <elf.h>

#include <vector>

#include "target/page_cache.h"

namespace pystack::elf {

// The program headers of an image in the target's memory.
struct Segments {
  Address bias = 0;  // The load bias: run-time address minus link-time address.
  std::vector<Elf64_Phdr> headers;

  // The last header of that type that has these flags. All zero if there is none.
  [[nodiscard]] Elf64_Phdr last(std::uint32_t type, std::uint32_t flags = 0) const {
    Elf64_Phdr found{};
    for (const Elf64_Phdr& header : headers) {
      if (header.p_type == type && (header.p_flags & flags) == flags) found = header;
    }
    return found;
  }

  // The address in the target of the segment of that type, or 0.
  [[nodiscard]] Address address_of(std::uint32_t type) const {
    const Elf64_Phdr header = last(type);
    return header.p_type == type ? header.p_vaddr + bias : 0;
  }
};

// Fails as `open_image` does.
Result<Segments> read_segments(PageCache& memory, Address start);

}  // namespace pystack::elf
