#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "base/prefetch.h"
#include "profile/stack_table.h"

namespace pystack::input {

// Interns whole stacks that arrive in any order. In a StackTable, each step down the tree depends on the previous one,
// so cache misses are serial. This cache indexes recent steps by a hash of the frames alone, so that all steps of a
// stack can be prefetched at once.
class StackCache {
 public:
  // The frames are outermost first. Every call must pass the same table.
  StackId intern(StackTable& table, std::span<const FrameId> frames) {
    const std::size_t size = std::bit_floor(std::min(table.stack_count(), kMostSteps));
    if (steps_.size() < size) steps_.assign(size, {});
    path_.clear();
    std::uint64_t hash = 0;
    for (const FrameId frame : frames) {
      hash = MixingHash()(hash + frame + 1);
      prefetch(path_.emplace_back(&steps_[hash & (size - 1)]));
    }
    StackId stack = kEmptyStack;
    for (std::size_t depth = 0; depth < frames.size(); ++depth) {
      Step& step = *path_[depth];
      if (step.callee == kEmptyStack || step.caller != stack || step.frame != frames[depth]) {
        step = {stack, frames[depth], table.push(stack, frames[depth])};
      }
      stack = step.callee;
    }
    return stack;
  }

 private:
  static constexpr std::size_t kMostSteps = 1 << 20;

  struct Step {
    StackId caller = kEmptyStack;
    FrameId frame = 0;
    StackId callee = kEmptyStack;
  };

  std::vector<Step> steps_;
  std::vector<Step*> path_;
};

}  // namespace pystack::input
