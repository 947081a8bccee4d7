#pragma once

#include "image/unwind_row.h"
#include "native/stack_copy.h"

namespace pystack::native {

// Why a rule gave no value.
struct Lack {
  enum class Kind : std::uint8_t { Rule, Register, Stack };
  Kind kind = Kind::Rule;
  Address address = 0;  // Of the stack.
};

using Value = tl::expected<std::uint64_t, Lack>;

inline Value value_of(const cpu::Registers& registers, std::uint64_t number) {
  return registers.has(number) ? Value(registers.values[number]) : tl::make_unexpected(Lack{Lack::Kind::Register});
}

inline Value value_at(const StackCopy& stack, Address address) {
  const std::optional<std::uint64_t> word = stack.word(address);
  return word ? Value(*word) : tl::make_unexpected(Lack{Lack::Kind::Stack, address});
}

// The value of a DWARF expression of call frame information.
Value evaluate(const Expression& expression, const cpu::Registers& registers, Address cfa, const StackCopy& stack);

}  // namespace pystack::native
