#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "python/inspect/variables.h"

namespace pystack::python {

// A code object's instructions, as `dis` would show them.
struct Bytecode {
  static constexpr std::int32_t kUnknownDepth = -1;

  struct Instruction {
    std::string_view name;               // Empty from where monitoring or the JIT has replaced an opcode.
    std::int32_t depth = kUnknownDepth;  // Of the value stack after it, if it does not jump.
    std::uint32_t start = 0;             // Its first unit.
    bool may_repeat = true;              // One call may come to it after it has been there or further on, as in a loop.
  };

  std::vector<Instruction> at_unit;  // An inline cache has the entry of its instruction.
  std::vector<bool> is_rebound;      // By index in `localsplus`: some instruction may store or delete that variable.

  // `variables` is the number of slots in `localsplus`.
  static Bytecode decode(const Layout& layout, std::span<const std::byte> units,
                         std::span<const Scope::Handler> handlers, std::size_t variables);

  [[nodiscard]] Instruction at(std::uint32_t unit) const {
    return unit < at_unit.size() ? at_unit[unit] : Instruction();
  }
};

// It is read once for each code object.
const Bytecode& bytecode_of(const Variables& variables, CachedCode& code);

}  // namespace pystack::python
