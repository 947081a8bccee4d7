#pragma once

#include <optional>
#include <vector>

#include "profile/stack_table.h"

namespace pystack {

// Adds every stack of `from` to `to`, and gives their ids there by their ids in `from`. `frame_for(id)` is called once
// for each frame of `from`, in order, and gives a frame of `to`, or nothing to leave it out of the stacks.
template <class FrameFor>
std::vector<StackId> copy_stacks(const StackTable& from, StackTable& to, FrameFor frame_for) {
  std::vector<std::optional<FrameId>> frames(from.frame_count());
  for (FrameId id = 0; id < frames.size(); ++id) frames[id] = frame_for(id);
  std::vector<StackId> stacks(from.stack_count(), kEmptyStack);
  for (StackId id = 1; id < stacks.size(); ++id) {
    const StackId caller = stacks[from.caller(id)];
    const std::optional<FrameId> frame = frames[from.innermost(id)];
    stacks[id] = frame ? to.push(caller, *frame) : caller;
  }
  return stacks;
}

// A frame of `to` that stands for all of the function, with `first_line` in place of its own.
inline FrameId whole_function(StackTable& to, Function function, int first_line = kNoLine) {
  function.first_line = first_line;
  return to.intern(Frame{to.intern(function), kNoLine});
}

}  // namespace pystack
