#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "corefile/dumped_memory.h"
#include "corefile/elf_parts.h"

namespace pystack::corefile {

// Identifies a program or a library by its first page, which cores include for this purpose.
class Identity {
 public:
  // Nothing if no 64-bit ELF file starts there.
  static std::optional<Identity> at(const DumpedMemory& memory, Address start);
  static std::optional<Identity> of(const InputFile& file);

  [[nodiscard]] const std::vector<Elf64_Phdr>& parts() const { return parts_; }

  // Whether the two files would load the same bytes into memory.
  [[nodiscard]] bool matches(const Identity& other) const;

  // A description for the user, such as "build id 5d1e…", detailed enough to differ from that of a mismatching `other`.
  [[nodiscard]] std::string text_beside(const Identity& other) const;

 private:
  using Page = std::array<std::byte, kPage>;
  static std::optional<Identity> from(Page& page);

  std::vector<Elf64_Phdr> parts_;
  std::string build_id_;
  std::vector<std::byte> evidence_;  // The PT_LOAD headers, or the first page if there is no build id.
};

}  // namespace pystack::corefile
