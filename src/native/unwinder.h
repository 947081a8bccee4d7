#pragma once

#include <array>
#include <bit>
#include <vector>

#include "native/address_info.h"
#include "native/stack_copy.h"

namespace pystack::native {

constexpr std::size_t kMaxNativeDepth = 1 << 18;
constexpr std::size_t kMaxScanSize = 256 << 10;

enum class Stop : std::uint8_t {
  Outermost,      // The thread's first frame.
  UnknownCode,    // A return address leads to no code.
  NoRule,         // Nothing says where the caller is.
  NeedsRegister,  // The rule needs a register that we lack.
  NeedsStack,     // It needs memory that is not in the copy.
  TooDeep,
  Changed,  // The rest lay beyond the kernel's sample, and changed while that was taken.
};

// The callee-saved registers of a frame, by rising number. Those that are not known are 0.
using SavedRegisters = std::array<std::uint64_t, std::popcount(cpu::kCalleeSaved)>;

struct NativeFrame {
  const AddressInfo* info;  // Null if the thread has jumped to where there is no code.
  Address pc;
  Address sp;
  Address cfa;       // The caller's `sp`. Null if the caller was not found.
  bool was_scanned;  // Only a scan of the stack found the caller.
  SavedRegisters saved{};

  bool operator==(const NativeFrame&) const = default;
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // Innermost first.
  Stop stop = Stop::NoRule;
  Address wanted = 0;        // A stack address outside the copy that might have led further, or 0.
  bool met_unknown = false;  // A rule led to an address without code, so the `CodeMap` may be out of date.
};

// Unwinds the copied stack, starting from these registers. With `can_get_registers`, it stops with
// `Stop::NeedsRegister` instead of guessing where the full register set would help.
void unwind(AddressResolver& resolver, const cpu::Registers& registers, const StackCopy& copy, bool can_get_registers,
            NativeStack& stack);

}  // namespace pystack::native
