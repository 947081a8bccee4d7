#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "image/symbol_table.h"
#include "image/unwind_row.h"
#include "native/binary.h"
#include "target/native_view.h"

namespace pystack::native {

// An ELF file, with its separate debug files.
class ElfBinary final : public Binary {
 public:
  // `file` may be null. `start` holds the first bytes of the mapped image: if the file no longer begins with them, it
  // is not used. `needs_eh_frame` means that `.eh_frame` cannot be located in the target's memory.
  ElfBinary(const Target& target, const std::string& path, File file, std::vector<std::byte> start,
            bool needs_eh_frame);
  ElfBinary(const ElfBinary&) = delete;
  ElfBinary& operator=(const ElfBinary&) = delete;
  ~ElfBinary() override;

  static bool begins_with(std::FILE* file, std::span<const std::byte> start);

  // Equal for binaries that have opened the same files, and empty if there is no file. Call it before they are read.
  [[nodiscard]] std::string identity(const NativeView* view) const;

  // If we cannot afford to keep the files open, reads them now and closes them. That delays one tick, but loses no
  // names.
  void spare_descriptors(const Target& target);

  // If the file has no symbols, the caller may add those in the target's memory to `symbols()`. Call it before the
  // files are read.
  [[nodiscard]] bool has_symbols() const;
  SymbolTable& symbols();

  // Looks in the file's `.eh_frame` if `needs_eh_frame` was set, and then in `.debug_frame`.
  std::optional<UnwindRow> row_at(Address address);

  std::vector<NamedFrame> frames_at(Address address, Address function_start, const FetchDebugFile& fetch) override;

 private:
  struct Tables;
  struct Sources;

  void find_debug_file(const Target& target, const std::string& folder);
  void find_supplement(const Target& target, const std::string& folder);
  std::FILE* checked_file();
  Tables& tables();
  void load_sources(const FetchDebugFile& fetch);
  void close_files();

  std::string name_;
  std::vector<std::byte> start_;
  bool needs_eh_frame_;
  std::string build_id_;
  File file_;
  File debug_file_;
  File supplement_;
  bool has_sources_ = false;
  bool symbols_are_loaded_ = false;
  SymbolTable symbols_;
  std::unique_ptr<Tables> tables_;
  std::unique_ptr<Sources> sources_;
};

}  // namespace pystack::native
