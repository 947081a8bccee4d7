#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "python/stack/frame_reader.h"

namespace pystack::python {

// One thread's frames as last read, outermost first, and the walk along `previous` that adds to them.
class FrameChain {
 public:
  static constexpr std::size_t kMaxDepth = 1 << 20;

  FrameChain(const FrameReader& reader, StackTable& stacks) : reader_(reader), stacks_(stacks) {}

  [[nodiscard]] const std::vector<ChainedFrame>& frames() const { return frames_; }
  [[nodiscard]] std::size_t size() const { return frames_.size(); }
  [[nodiscard]] Address top_address() const { return frames_.empty() ? 0 : frames_.back().address; }
  [[nodiscard]] StackId stack() const { return frames_.empty() ? base_ : frames_.back().stack; }

  // What stands for the outer frames if the chain is broken. Else null.
  [[nodiscard]] const char* marker() const { return marker_; }

  // The innermost frame with code, or the innermost one of the data stack, among the first `count`. Or null.
  [[nodiscard]] const ChainedFrame* last_with_code(std::size_t count) const;
  [[nodiscard]] const ChainedFrame* last_in_data_stack() const;

  // Where on the C stack the first frame was entered. Null if the interpreter leaves no mark there.
  [[nodiscard]] Address outermost_entry() const;

  // How many frames lead up to and with the one at `address`, if that is among the innermost few. Else 0.
  [[nodiscard]] std::size_t count_through(Address address) const;

  // How many of the outer frames the present copy shows as they were.
  [[nodiscard]] std::size_t count_unchanged() const;

  // Whether it shows any frame otherwise.
  [[nodiscard]] bool has_changed() const;

  void truncate(std::size_t count);
  void push(ChainedFrame frame);

  // Follows `previous` from `address` until it meets this chain or the root. Gives the number of our frames that lie
  // under the frames passed on the way. Those are in `passed`, innermost first, even after a failure.
  Read<std::size_t> descend(Address address, std::vector<ChainedFrame>& passed) const;

  // Becomes the chain that ends at `address`, taken on trust. If that breaks, a marker stands for the outer frames.
  Read<void> follow(Address address);

  // The same, but if it breaks, only the frames that have changed are dropped.
  bool follow_if_whole(Address address);

 private:
  void push_passed();

  const FrameReader& reader_;
  StackTable& stacks_;
  std::vector<ChainedFrame> frames_;
  std::vector<ChainedFrame> passed_;
  const char* marker_ = nullptr;
  StackId base_ = kEmptyStack;  // The marker alone.
};

}  // namespace pystack::python
