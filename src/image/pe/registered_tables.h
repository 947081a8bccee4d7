#pragma once

#include <compare>
#include <vector>

#include "image/pe/headers.h"

namespace pystack::pe {

// A table of FunctionEntry that a process has given to `RtlAddFunctionTable` or `RtlAddGrowableFunctionTable`.
struct RegisteredTable {
  Address base = 0;
  Address entries = 0;
  std::uint32_t count = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): the compiler's own comparison with 0.
  auto operator<=>(const RegisteredTable&) const = default;
};

// The list of those tables, which ntdll.dll keeps for debuggers.
class RegisteredTables {
 public:
  static constexpr std::size_t kMaxTables = 1 << 16;

  RegisteredTables(PageCache& memory, const Headers& ntdll);

  // Returns nullopt if the list changed while it was read. Tables from `RtlInstallFunctionTableCallback` are left out,
  // since only code in the target can produce their entries.
  [[nodiscard]] std::optional<std::vector<RegisteredTable>> read() const;

 private:
  struct Node {
    Field<Address> base, entries;
    Field<std::uint32_t> count;
  };

  [[nodiscard]] std::optional<std::vector<RegisteredTable>> read_list(Address head) const;

  PageCache& memory_;
  Node node_;
  std::vector<Address> heads_;  // Candidates for the address of the list's head.
};

}  // namespace pystack::pe
