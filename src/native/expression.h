#pragma once

#include "image/unwind_row.h"
#include "native/stack_copy.h"

namespace pystack::native {

// Why an unwind rule could not be evaluated: the rule is missing or invalid, it needs a register that we lack, or it
// needs stack memory that we did not copy.
struct RuleError {
  enum class Kind : std::uint8_t { Rule, Register, Stack };
  Kind kind = Kind::Rule;
  Address address = 0;  // For `Stack`: the address that was needed.
};

using Value = tl::expected<std::uint64_t, RuleError>;

inline Value value_of(const cpu::Registers& registers, std::uint64_t number) {
  return registers.has(number) ? Value(registers.values[number])
                               : tl::make_unexpected(RuleError{RuleError::Kind::Register});
}

inline Value value_at(const StackCopy& stack, Address address) {
  const std::optional<std::uint64_t> word = stack.word(address);
  return word ? Value(*word) : tl::make_unexpected(RuleError{RuleError::Kind::Stack, address});
}

// The value of a DWARF expression of call frame information.
Value evaluate(const Expression& expression, const cpu::Registers& registers, Address cfa, const StackCopy& stack);

}  // namespace pystack::native
