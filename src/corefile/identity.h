#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "corefile/dumped_memory.h"
#include "corefile/elf_parts.h"

namespace pystack::corefile {

// What the first page of a program or a library says about it. A core keeps that page for this purpose.
class Identity {
 public:
  // Nothing if no 64-bit ELF file starts there.
  static std::optional<Identity> at(const DumpedMemory& memory, Address start);
  static std::optional<Identity> of(const InputFile& file);

  [[nodiscard]] const std::vector<Elf64_Phdr>& parts() const { return parts_; }

  // Whether both put the same bytes into memory.
  [[nodiscard]] bool matches(const Identity& other) const;

  // For the user, such as "build id 5d1e…". It differs between two that do not match.
  [[nodiscard]] std::string text_beside(const Identity& other) const;

 private:
  using Page = std::array<std::byte, kPage>;
  static std::optional<Identity> from(Page& page);

  std::vector<Elf64_Phdr> parts_;
  std::string build_id_;
  std::vector<std::byte> evidence_;  // What else must be equal.
};

}  // namespace pystack::corefile
