#pragma once

#include <optional>
#include <span>
#include <vector>

#include "image/unwind_row.h"
#include "target/page_cache.h"

// Call frame information: `.eh_frame` and `.debug_frame`. We find the entry of a function, and libdw decodes it.
namespace pystack::elf {

// Finds an address's row through the `.eh_frame_hdr` at `header` in the target. Reads only the entries that it needs.
std::optional<UnwindRow> find_loaded_row(PageCache& memory, Address header, Address address);

// A whole table in our own memory.
class FrameTable final : public UnwindTable {
 public:
  static constexpr std::size_t kMaxSize = 256 << 20;

  struct Function {
    Address start;
    Address end;
    std::size_t entry;  // The offset of its FDE in the table. `common` is that of its CIE.
    std::size_t common;
    Address base;  // The DW_EH_PE_textrel base, which libdw does not add to the FDE's addresses.
  };

  FrameTable() = default;

  // `address` is where the table lies, and `text` what its DW_EH_PE_textrel pointers count from.
  static FrameTable of_eh_frame(std::span<const std::byte> bytes, Address address, Address text = 0);
  static FrameTable of_debug_frame(std::span<const std::byte> bytes);

  // The `.eh_frame` at that address of the target, up to its terminator. Empty if there is none.
  static FrameTable read(PageCache& memory, Address address);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] const std::vector<Function>& functions() const { return functions_; }
  [[nodiscard]] bool covers(Address address) const override { return function_at(address) != nullptr; }
  [[nodiscard]] std::optional<UnwindRow> row_at(Address address) const override;

 private:
  FrameTable(std::span<const std::byte> bytes, Address address, Address text, bool is_eh_frame);

  [[nodiscard]] const Function* function_at(Address address) const;

  std::vector<std::byte> bytes_;
  Address address_ = 0;
  std::vector<Function> functions_;  // Sorted.
};

}  // namespace pystack::elf
