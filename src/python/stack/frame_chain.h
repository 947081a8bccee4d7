#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "python/stack/frame_reader.h"

namespace pystack::python {

// One thread's frames as last read, outermost first, and the walk along `_PyInterpreterFrame.previous` (or
// `PyFrameObject.f_back`) that adds to them.
class FrameChain {
 public:
  static constexpr std::size_t kMaxDepth = 1 << 20;

  FrameChain(const FrameReader& reader, StackTable& stacks) : reader_(reader), stacks_(stacks) {}

  [[nodiscard]] const std::vector<ChainedFrame>& frames() const { return frames_; }
  [[nodiscard]] std::size_t size() const { return frames_.size(); }
  [[nodiscard]] Address top_address() const { return frames_.empty() ? 0 : frames_.back().address; }
  [[nodiscard]] StackId stack() const { return frames_.empty() ? base_ : frames_.back().stack; }

  // The label that replaces the outer frames if they could not be read. Else null.
  [[nodiscard]] const char* marker() const { return marker_; }

  // The innermost frame with code among the first `count`, and the innermost frame that lies in the data stack. Null if
  // there is none.
  [[nodiscard]] const ChainedFrame* last_with_code(std::size_t count) const;
  [[nodiscard]] const ChainedFrame* last_in_data_stack() const;

  // The address, on the C stack, of the entry frame under the first Python frame. Null before 3.12, which has none.
  [[nodiscard]] Address outermost_entry() const;

  // The number of frames from the root through the frame at `address`. Only the innermost few are searched; 0 if it is
  // not among them.
  [[nodiscard]] std::size_t count_through(Address address) const;

  // How many frames, from the root on, are unchanged in the present copy.
  [[nodiscard]] std::size_t count_unchanged() const;

  // Whether any frame with code differs in the present copy.
  [[nodiscard]] bool has_changed() const;

  void truncate(std::size_t count);
  void push(ChainedFrame frame);

  // Follows `previous` from `address` until it reaches a frame of this chain or the root, and returns how many of this
  // chain's frames remain under the new ones. The new frames are left in `passed`, innermost first, even after a
  // failure.
  Read<std::size_t> descend(Address address, std::vector<ChainedFrame>& passed) const;

  // Replaces the chain with the one that ends at `address`, without checking its calls: this is for a thread that stood
  // still. If a link is broken, `marker` replaces the outer frames.
  Read<void> follow(Address address);

  // Like `follow`, but after a broken link it returns false, and keeps the old frames that have not changed.
  bool follow_if_whole(Address address);

 private:
  void push_passed();

  const FrameReader& reader_;
  StackTable& stacks_;
  std::vector<ChainedFrame> frames_;
  std::vector<ChainedFrame> passed_;
  const char* marker_ = nullptr;
  StackId base_ = kEmptyStack;  // The stack that holds only `marker_`.
};

}  // namespace pystack::python
