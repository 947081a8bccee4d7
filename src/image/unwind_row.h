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
  std::uint64_t position = 0;  // Its byte offset in the expression, which branches refer to.
};

using Expression = std::vector<Operation>;

// How to recover the caller's registers at one address: a row of DWARF's call frame table. The CFA (canonical frame
// address) is the caller's stack pointer. A callee-saved register without a rule keeps its value. On every CPU, the
// return address is the rule for `cpu::kProgramCounter`.
struct UnwindRow {
  struct Rule {
    unsigned number = 0;
    bool is_in_memory = true;  // The register is stored at the result, rather than equal to it.
    std::int64_t offset = 0;   // The result is the CFA plus this offset, if there is no expression.
    Expression expression{};   // If not empty, this gives the result.

    // The caller's register is equal to the callee's `source`.
    static Rule copy(unsigned number, std::uint64_t source) {
      constexpr std::uint8_t kRegisterPlusOffset = 0x92;  // DW_OP_bregx
      return {number, false, 0, {{kRegisterPlusOffset, source}}};
    }
  };

  Address function_start = 0;
  unsigned cfa_register = cpu::kStackPointer;
  std::int64_t cfa_offset = 0;
  Expression cfa_expression;  // If not empty, it replaces `cfa_register` and `cfa_offset`.
  std::vector<Rule> rules;
  bool is_signal_frame = false;  // Its caller was interrupted, and made no call.
  bool is_outermost = false;
};

// The unwind rows of a set of functions.
class UnwindTable {
 public:
  virtual ~UnwindTable() = default;

  [[nodiscard]] virtual bool covers(Address address) const = 0;
  [[nodiscard]] virtual std::optional<UnwindRow> row_at(Address address) const = 0;

  // The row for the innermost frame, which may be in an epilogue. Formats whose tables omit epilogues override this.
  [[nodiscard]] virtual std::optional<UnwindRow> row_of_stop(Address address) const { return row_at(address); }
};

}  // namespace pystack
