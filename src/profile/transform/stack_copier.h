#pragma once

#include <functional>
#include <vector>

#include "profile/stack_table.h"

namespace pystack {

// Copies stacks from one table to another, and may replace each frame by any number of others on the way. Each frame is
// rewritten and each prefix of a stack is copied only once, so many deep stacks cost no more than their tree.
class StackCopier {
 public:
  // Appends the frames of `to` that replace this frame of `from`, outermost first.
  using Rewrite = std::function<void(FrameId, std::vector<FrameId>&)>;

  // Without `rewrite`, frames are copied unchanged. `from` must not change during the copier's lifetime.
  StackCopier(const StackTable& from, StackTable& to, Rewrite rewrite = {});

  // The copy of `stack`, called from `root`, which is a stack of `to`.
  StackId copy(StackId stack, StackId root = kEmptyStack);

  // Copies every frame and stack in id order. This preserves the order of outputs that have no sort order of their own.
  void copy_all();

 private:
  static constexpr std::uint32_t kNotYet = UINT32_MAX;

  struct Range {
    std::uint32_t first = kNotYet;
    std::uint32_t end = 0;
  };

  Range rewritten(FrameId frame);
  StackId& copy_of(StackId stack, StackId root);

  const StackTable& from_;
  StackTable& to_;
  Rewrite rewrite_;
  std::vector<Range> ranges_;  // Ranges in `frames_`, indexed by the FrameIds of `from`.
  std::vector<FrameId> frames_;
  std::vector<StackId> copies_;        // Indexed by the StackIds of `from`.
  IntegerMap<StackId> rooted_copies_;  // Keyed by root and stack.
  std::vector<StackId> pending_;
};

// The same frame in another table.
FrameId copy_frame(const StackTable& from, FrameId frame, StackTable& to);

// Interns in `to` one frame that represents the whole function, replacing the function's first line with `first_line`.
FrameId whole_function(StackTable& to, Function function, int first_line);

}  // namespace pystack
