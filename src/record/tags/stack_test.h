#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "profile/stack_table.h"

namespace pystack {

// Tells whether a stack has a Python function of some kind, and remembers the answers.
class StackTest {
 public:
  StackTest(const StackTable& stacks, std::function<bool(const Function&)> test)
      : stacks_(stacks), test_(std::move(test)) {}

  bool passes_function(FunctionId id) {
    const auto [entry, is_new] = functions_.try_emplace(id);
    if (is_new) entry.value() = stacks_.function(id).kind == FrameKind::Python && test_(stacks_.function(id));
    return entry->second;
  }

  bool passes_stack(StackId stack) {
    auto known = known_stacks_.find(stack);
    for (; known == known_stacks_.end(); known = known_stacks_.find(stack))
      pending_.push_back(std::exchange(stack, stacks_.caller(stack)));
    bool passes = known->second;
    for (; !pending_.empty(); pending_.pop_back()) {
      passes = passes || passes_function(stacks_.frame(stacks_.innermost(pending_.back())).function);
      known_stacks_[pending_.back()] = passes;
    }
    return passes;
  }

 private:
  const StackTable& stacks_;
  std::function<bool(const Function&)> test_;
  IntegerMap<bool> functions_;
  IntegerMap<bool> known_stacks_{{kEmptyStack, false}};
  std::vector<StackId> pending_;
};

}  // namespace pystack
