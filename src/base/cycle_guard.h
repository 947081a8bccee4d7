#pragma once

#include <bit>
#include <cstddef>

#include "base/address.h"

namespace pystack {

// Notices, in constant space, that a walk along a linked list of the target goes round in a circle.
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
