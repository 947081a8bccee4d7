#pragma once

#include <libelf.h>

#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "image/symbol_table.h"

namespace pystack::elf {

struct EndElf {
  void operator()(Elf* elf) const { elf_end(elf); }
};

std::string to_hex(std::span<const std::byte> bytes);

// An ELF file on disk or in memory. A file that is not ELF, or exceeds a limit, behaves as if it had no sections.
class ElfFile {
 public:
  static constexpr std::size_t kMaxSectionSize = 1 << 30;  // After decompression.

  struct Section {
    Address address = 0;
    std::span<const std::byte> bytes;
  };

  struct Symbol {
    std::string_view name;
    Address address;
    std::size_t size;
    bool is_code;
    bool is_exported;
  };

  // What the caller reads. The size limits ignore other sections, since checking a compressed one reads all of it.
  // `Symbols` is symbol and string tables; `Links` is the build id and the links to debug files.
  enum class Use : std::uint8_t { Anything, Symbols, Links };

  // The file, which may be null, must outlive this.
  explicit ElfFile(std::FILE* file, Use use = Use::Anything);
  explicit ElfFile(std::vector<std::byte> image);

  [[nodiscard]] Elf* get() const { return elf_.get(); }

  // Whether it is an unlinked object (ET_REL), whose symbol values are relative to their sections.
  [[nodiscard]] bool is_relocatable() const;

  // Whether it has that section, with contents.
  [[nodiscard]] bool has(std::string_view section) const;

  // Valid as long as this file.
  [[nodiscard]] Section section(std::string_view name) const;

  // In hexadecimal. Empty if it has none.
  [[nodiscard]] std::string build_id() const;

  // The symbols that it defines, in all its tables.
  void for_each_symbol(const std::function<void(const Symbol&)>& visit) const;

  // Adds the function symbols, including those compressed in `.gnu_debugdata` (MiniDebugInfo).
  void add_functions(SymbolTable& table) const;

 private:
  [[nodiscard]] Elf_Scn* find(std::string_view name) const;
  void refuse_if_too_large(Use use);

  std::vector<std::byte> image_;
  std::unique_ptr<Elf, EndElf> elf_;
};

}  // namespace pystack::elf
