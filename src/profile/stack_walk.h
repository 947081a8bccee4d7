#pragma once

#include <utility>
#include <vector>

#include "profile/stack_table.h"

namespace pystack {

// Walks the tree of stacks depth first, without recursion. Calls `enter(stack)` before a stack's callees, and
// `leave(stack)` after them.
template <class Enter, class Leave>
void walk_stacks(const StackTable& stacks, Enter enter, Leave leave) {
  std::vector<StackId> first_callee(stacks.stack_count(), kEmptyStack);
  std::vector<StackId> next_sibling(stacks.stack_count(), kEmptyStack);
  for (StackId stack = 1; stack < stacks.stack_count(); ++stack) {
    next_sibling[stack] = std::exchange(first_callee[stacks.caller(stack)], stack);
  }
  for (StackId stack = first_callee[kEmptyStack]; stack != kEmptyStack;) {
    enter(stack);
    StackId next = first_callee[stack];
    for (; next == kEmptyStack && stack != kEmptyStack; stack = stacks.caller(stack)) {
      leave(stack);
      next = next_sibling[stack];
    }
    stack = next;
  }
}

}  // namespace pystack
