#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "image/unwind_row.h"
#include "target/page_cache.h"

namespace pystack::pe {

// A RUNTIME_FUNCTION: one function, or one part of it. Offsets count from the table's base.
struct FunctionEntry {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::uint32_t info = 0;  // Of its UNWIND_INFO.
};

// The unwind data of x86-64 Windows: an image's, or what a JIT has registered. It refers to the target's memory.
class FunctionTable final : public UnwindTable {
 public:
  static constexpr std::size_t kMaxEntries = 1 << 21;

  // Copies the entries, which may be in any order. It is empty if they cannot be read.
  FunctionTable(PageCache& memory, Address base, Address entries, std::size_t count);

  // Sorted.
  [[nodiscard]] const std::vector<FunctionEntry>& entries() const { return entries_; }

  [[nodiscard]] bool covers(Address address) const override { return find(address) != nullptr; }
  [[nodiscard]] std::optional<UnwindRow> row_at(Address address) const override;
  [[nodiscard]] std::optional<UnwindRow> row_of_stop(Address address) const override;

 private:
  [[nodiscard]] const FunctionEntry* find(Address address) const;
  [[nodiscard]] bool leaves_function(Address instruction, bool follows_pop) const;

  PageCache& memory_;
  Address base_;
  std::vector<FunctionEntry> entries_;
};

// The row for a function without a table entry. The ABI lets such a function neither call nor move the stack pointer.
UnwindRow row_of_leaf();

}  // namespace pystack::pe
