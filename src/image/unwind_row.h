#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "arch/cpu.h"

namespace pystack {

// One operation of a DWARF expression.
struct Operation {
  std::uint8_t code = 0;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::uint64_t position = 0;  // In bytes, which is how branches count.
};

using Expression = std::vector<Operation>;

// How to get the caller's registers at one address. The CFA is the caller's stack pointer. A register without a rule
// keeps its value if calls preserve it. The return address is the rule of `cpu::kProgramCounter`, on every CPU.
struct UnwindRow {
  struct Rule {
    unsigned number = 0;
    bool is_in_memory = true;  // The register is stored at the result, rather than equal to it.
    std::int64_t offset = 0;   // The result is the CFA plus this,
    Expression expression{};   // unless there is this.

    // The caller's register is equal to the callee's `source`.
    static Rule copy(unsigned number, std::uint64_t source) {
      constexpr std::uint8_t kRegisterPlusOffset = 0x92;  // DW_OP_bregx
      return {number, false, 0, {{kRegisterPlusOffset, source}}};
    }
  };

  Address function_start = 0;
  unsigned cfa_register = cpu::kStackPointer;
  std::int64_t cfa_offset = 0;
  Expression cfa_expression;  // In place of those two.
  std::vector<Rule> rules;
  bool is_signal_frame = false;  // Its caller was interrupted, and made no call.
  bool is_outermost = false;
};

// The rows of some functions.
class UnwindTable {
 public:
  virtual ~UnwindTable() = default;

  [[nodiscard]] virtual bool covers(Address address) const = 0;
  [[nodiscard]] virtual std::optional<UnwindRow> row_at(Address address) const = 0;

  // For the instruction at which a thread was stopped, in a format whose rows leave out the epilogues.
  [[nodiscard]] virtual std::optional<UnwindRow> row_of_stop(Address address) const { return row_at(address); }
};

}  // namespace pystack
