#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "python/stack/call_check.h"
#include "python/stack/frame_chain.h"

namespace pystack::python {

// Finds the stack of a thread that runs while it is copied.
//
// `PyThreadState.current_frame` is not copied at the same instant as the frames, and trusting it would favour shallow
// stacks. So a walk goes from the outermost frame that changed towards the callees, checks each call, and finds the top
// in the frames themselves. Where it cannot go on, the frames so far are a stack that did exist. The walk commits to
// them: a later copy in the same sample may add callees but not replace them, because starting afresh would favour code
// that is easy to read.
class RunningWalk {
 public:
  RunningWalk(const FrameReader& reader, FrameChain& chain) : reader_(reader), chain_(chain) {}
  RunningWalk(const RunningWalk&) = delete;
  RunningWalk& operator=(const RunningWalk&) = delete;
  virtual ~RunningWalk() = default;

  // Ends the commitment, so that the next copy may replace any frame.
  void reset();

  // Extends the chain from the present copy. True once the chain is whole; false if another copy is needed.
  virtual bool advance(Address current_frame, Address newest_chunk) = 0;

  // The frame that the next batch should copy first.
  [[nodiscard]] virtual Address most_wanted() const = 0;

  // Whether `current_frame` was copied in the middle of a call or a yield, and so leads to no valid chain.
  [[nodiscard]] virtual bool is_between_frames(Address /*current_frame*/) const { return false; }

  // Whether the chain comes from this sample, and not from an earlier one.
  [[nodiscard]] bool has_committed() const { return committed_; }

  // Whether the last copy showed that the thread had moved since the one before.
  [[nodiscard]] bool moved() const { return moved_; }

 protected:
  // Begins a copy in which the first `unchanged` frames are as before, and drops the other frames. If the walk has
  // committed to those, it keeps them and returns false.
  bool start_from(std::size_t unchanged);

  // Adds `passed_` to the chain, from its outermost frame on. False if it stopped at a call that it cannot accept.
  bool add_passed();

  void cut_to(std::size_t count);
  void drop_trailing_entries();

  const FrameReader& reader_;
  FrameChain& chain_;
  std::vector<ChainedFrame> passed_;  // As `FrameChain::descend` leaves it.
  std::size_t unchanged_ = 0;

 private:
  // A call that has not been accepted yet, and how many copies in a row have shown it.
  struct PendingCall {
    Address caller_code = 0;
    Address caller_instruction = 0;
    Address callee_code = 0;
    int copies = 0;
    bool seen_now = false;
  };

  [[nodiscard]] bool is_still(const ChainedFrame& top) const;
  bool accept(const Call& call);
  int count_pending_call(const ChainedFrame& caller, const ChainedFrame& callee);
  void count_pending_calls_from(std::vector<ChainedFrame>::const_reverse_iterator caller);

  bool committed_ = false;
  bool moved_ = false;
  std::vector<PendingCall> pending_calls_;
  std::array<std::size_t, 6> unchanged_lately_{};  // `unchanged_` of the last copies, in a ring.
  std::size_t copies_ = 0;
};

}  // namespace pystack::python
