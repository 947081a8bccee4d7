#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/address.h"

namespace pystack {

// A thread's registers, indexed by their DWARF numbers, with a bit in `known` for each that we have. The program
// counter is the last.
template <unsigned StackPointer, unsigned ProgramCounter>
struct RegisterSet {
  std::array<std::uint64_t, ProgramCounter + 1> values{};
  std::uint64_t known = 0;

  [[nodiscard]] bool has(std::uint64_t number) const { return number < values.size() && (known >> number & 1) != 0; }
  [[nodiscard]] Address pc() const { return values[ProgramCounter]; }
  [[nodiscard]] Address sp() const { return values[StackPointer]; }

  void set(unsigned number, std::uint64_t value) {
    values[number] = value;
    known |= std::uint64_t{1} << number;
  }
  void forget(unsigned number) { known &= ~(std::uint64_t{1} << number); }

  static RegisterSet at(Address pc, Address sp) {
    RegisterSet registers;
    registers.set(ProgramCounter, pc);
    registers.set(StackPointer, sp);
    return registers;
  }
};

// What a function's prologue has done to the stack. Distances are in bytes below the caller's stack pointer.
struct Prologue {
  std::int64_t size = 0;
  std::int64_t frame_pointer = 0;        // Where the frame pointer was set to point. 0 if it was not set.
  std::array<std::int64_t, 32> saved{};  // Where each register and the return address were saved. 0 if not.
  bool is_complete = false;              // Every instruction was understood.
  bool may_grow = false;                 // An instruction that we did not follow seems to allocate more stack.
};

}  // namespace pystack
