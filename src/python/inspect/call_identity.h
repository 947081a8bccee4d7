#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "python/inspect/variables.h"

namespace pystack::python {

// What tells one call from the next, which has its frame at the same address. In its hashes, numbers and strings count
// by their value, and other objects by their address.
struct CallIdentity {
  // Of what cannot change during a call: its frame's address, the arguments that the function never rebinds, and the
  // variables and loops of its nearest callers.
  std::uint64_t lasting = 0;

  std::optional<std::uint32_t> instruction;  // The unit at which it stands, if that is known.
  bool may_repeat = true;                    // As in `Bytecode::Instruction`.
  std::uint64_t rebound = 0;                 // Of its other variables. Only if it is outside any loop.

  // Of the last of these frames, which are outermost first.
  static CallIdentity of(const Variables& variables, std::span<const LiveFrame> frames);

  // Outside a loop, a call neither goes back nor changes a variable while it stays at one instruction.
  [[nodiscard]] bool may_follow(const CallIdentity& before) const {
    if (lasting != before.lasting) return false;
    if (may_repeat || !instruction || !before.instruction) return true;
    return *instruction > *before.instruction || (instruction == before.instruction && rebound == before.rebound);
  }
};

}  // namespace pystack::python
