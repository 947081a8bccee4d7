#include "profile/transform/stack_copier.h"

#include <utility>

namespace pystack {

StackCopier::StackCopier(const StackTable& from, StackTable& to, Rewrite rewrite)
    : from_(from),
      to_(to),
      rewrite_(std::move(rewrite)),
      ranges_(from.frame_count()),
      copies_(from.stack_count(), kNotYet) {}

StackCopier::Range StackCopier::rewritten(FrameId frame) {
  Range& range = ranges_[frame];
  if (range.first != kNotYet) return range;
  range.first = static_cast<std::uint32_t>(frames_.size());
  rewrite_ ? rewrite_(frame, frames_) : frames_.push_back(copy_frame(from_, frame, to_));
  range.end = static_cast<std::uint32_t>(frames_.size());
  return range;
}

StackId& StackCopier::copy_of(StackId stack, StackId root) {
  if (root == kEmptyStack) return copies_[stack];
  return rooted_copies_.try_emplace(pair_key(root, stack), kNotYet).first.value();
}

StackId StackCopier::copy(StackId stack, StackId root) {
  for (; stack != kEmptyStack && copy_of(stack, root) == kNotYet; stack = from_.caller(stack))
    pending_.push_back(stack);
  StackId result = stack == kEmptyStack ? root : copy_of(stack, root);
  for (; !pending_.empty(); pending_.pop_back()) {
    const Range range = rewritten(from_.innermost(pending_.back()));
    for (std::uint32_t index = range.first; index < range.end; ++index) result = to_.push(result, frames_[index]);
    copy_of(pending_.back(), root) = result;
  }
  return result;
}

void StackCopier::copy_all() {
  for (FrameId frame = 0; frame < ranges_.size(); ++frame) rewritten(frame);
  for (StackId stack = 1; stack < copies_.size(); ++stack) copy(stack);
}

FrameId copy_frame(const StackTable& from, FrameId frame, StackTable& to) {
  return to.intern(Frame{to.intern(from.function(from.frame(frame).function)), from.frame(frame).line});
}

FrameId whole_function(StackTable& to, Function function, int first_line) {
  function.first_line = first_line;
  return to.intern(Frame{to.intern(function), kNoLine});
}

}  // namespace pystack
