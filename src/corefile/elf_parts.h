#pragma once

#include <gelf.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "corefile/input_file.h"

namespace pystack::corefile {

struct Note {
  std::string_view owner;
  std::uint32_t type = 0;
  std::span<const std::byte> content;
};

// The parts of a 64-bit ELF file, through libelf. The caller says where they are, because libelf's own accessors
// refuse a file that is cut short.
class ElfParts {
 public:
  // The file or the bytes must outlive this object.
  explicit ElfParts(const InputFile& file);
  explicit ElfParts(std::span<std::byte> bytes);

  // Empty unless all of them are there.
  [[nodiscard]] std::vector<Elf64_Phdr> program_headers(std::uint64_t offset, std::size_t count) const;

  // Visits each complete note in that range. Returns false if the range holds anything else.
  bool each_note(std::uint64_t offset, std::size_t size, const std::function<void(const Note&)>& visit) const;

 private:
  [[nodiscard]] Elf_Data* chunk(std::uint64_t offset, std::size_t size, Elf_Type type) const;

  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
};

// The text up to the first NUL, or all of it.
std::string_view text_in(std::span<const std::byte> bytes);

}  // namespace pystack::corefile
