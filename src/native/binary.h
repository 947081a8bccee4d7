#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "image/symbol_table.h"
#include "image/unwind_row.h"
#include "profile/stack_table.h"
#include "target/target.h"

namespace pystack::native {

// Gets the debug file with this build id from elsewhere, or gives null.
using FetchDebugFile = std::function<File(const std::string& build_id)>;

struct NamedFrame {
  Function function;
  int line = kNoLine;
};

// The files of one program or library, by link-time addresses. They are opened while the target lives, and read only
// when something is asked of them.
class Binary {
 public:
  // `file` may be null. `start` is what it began with when it was mapped: once it no longer does, it is not used.
  Binary(const Target& target, const std::string& path, File file, std::vector<std::byte> start);
  Binary(const Binary&) = delete;
  Binary& operator=(const Binary&) = delete;
  ~Binary();

  static bool begins_with(std::FILE* file, std::span<const std::byte> start);

  // If not, the caller may put what the target's memory has into `symbols()`.
  [[nodiscard]] bool has_symbols() const { return has_symbols_; }
  SymbolTable& symbols();

  // From the file's `.eh_frame` if `with_eh_frame`, else from a `.debug_frame`.
  std::optional<UnwindRow> row_at(Address address, bool with_eh_frame);

  // The function at that address, then those inlined there. `function_start` may be null.
  std::vector<NamedFrame> frames_at(Address address, Address function_start, const FetchDebugFile& fetch);

 private:
  struct Tables;
  struct Sources;

  void find_debug_file(const Target& target, const std::string& folder);
  void find_supplement(const Target& target, const std::string& folder);
  std::FILE* checked_file();
  void load_sources(const FetchDebugFile& fetch);

  std::string name_;
  std::vector<std::byte> start_;
  std::string build_id_;
  File file_;
  File debug_file_;
  File supplement_;
  bool has_symbols_ = false;
  bool has_sources_ = false;
  bool symbols_are_loaded_ = false;
  SymbolTable symbols_;
  std::unique_ptr<Tables> tables_;
  std::unique_ptr<Sources> sources_;
};

}  // namespace pystack::native
