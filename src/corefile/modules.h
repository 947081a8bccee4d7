#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/integer_map.h"
#include "corefile/core_file.h"
#include "corefile/identity.h"
#include "corefile/notes.h"

namespace pystack::corefile {

// The files that the process had mapped, which supply the memory that the core omits. A file is opened when first
// needed, and used only if it matches the first page saved in the core.
class Modules {
 public:
  // `memory` must outlive it.
  Modules(const DumpedMemory& memory, std::vector<FileMapping> mappings, Address in_executable, CoreOptions options,
          FileAccess files);

  // By address.
  [[nodiscard]] const std::vector<FileMapping>& mappings() const { return mappings_; }

  // The executable and the libraries.
  [[nodiscard]] std::vector<MappedFile> programs() const;

  // Fills the start of `into` from the file mapped at that address. Returns the number of bytes, or 0 if there is no
  // usable file.
  std::size_t read(Address address, std::span<std::byte> into);

  // The file that is mapped at that address, or null.
  File open(Address address);

  // Checks that the file given with --executable is the program that the process ran.
  [[nodiscard]] Result<void> check_executable() const;

  // About the files that were needed, and could not be used.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  static constexpr std::size_t kNone = SIZE_MAX;

  struct Source {
    InputFile file;
    std::vector<Elf64_Phdr> parts;
  };

  // A module is named by the index of its first mapping.
  [[nodiscard]] std::size_t mapping_at(Address address) const;
  [[nodiscard]] Result<Source> find(std::size_t module) const;
  [[nodiscard]] Result<Source> try_file(const std::string& root, const std::string& path, const Identity& wanted) const;
  std::optional<Source> find_or_warn(std::size_t module);

  const DumpedMemory& memory_;
  std::vector<FileMapping> mappings_;
  CoreOptions options_;
  FileAccess files_;
  std::vector<std::size_t> module_of_;  // For each mapping.
  std::size_t executable_ = kNone;
  IntegerMap<Source> open_;
  std::vector<bool> failed_;
  std::vector<std::string> warnings_;
  std::size_t unlisted_failures_ = 0;
};

}  // namespace pystack::corefile
