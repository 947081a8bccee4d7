#pragma once

#include <bit>
#include <cstddef>

#include "base/address.h"

namespace pystack {

// Detects a cycle in one of the target's linked lists, in constant space (Brent's algorithm). Call `has_looped` with
// each node in turn.
class CycleGuard {
 public:
  bool has_looped(Address node) {
    if (node == milestone_) return true;
    if (std::has_single_bit(++steps_)) milestone_ = node;
    return false;
  }

 private:
  Address milestone_ = 0;
  std::size_t steps_ = 0;
};

}  // namespace pystack
