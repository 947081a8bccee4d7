#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "python/stack/call_evidence.h"
#include "python/stack/frame_chain.h"

namespace pystack::python {

// Finds the stack of a thread that runs while it is copied.
//
// The thread state's frame pointer is not copied at the instant of the frames, and to trust it favours shallow
// stacks. So a walk goes up from the outermost frame that changed, weighs each call, and finds the top in the frames
// themselves. Where it cannot go on, the frames so far are a stack that existed. They are pinned: a later copy may
// complete them but not replace them, since a fresh start would favour code that is easy to read.
class RunningWalk {
 public:
  RunningWalk(const FrameReader& reader, FrameChain& chain) : reader_(reader), chain_(chain) {}
  RunningWalk(const RunningWalk&) = delete;
  RunningWalk& operator=(const RunningWalk&) = delete;
  virtual ~RunningWalk() = default;

  // Lets go of the pinned frames, for the next sample.
  void reset();

  // Works on the present copy. True once the chain is whole; otherwise it wants another copy.
  virtual bool advance(Address current_frame, Address newest_chunk) = 0;

  // The frame that the next copy should take first.
  [[nodiscard]] virtual Address most_wanted() const = 0;

  // Whether the thread state names a frame that the interpreter is just linking in or out, and no chain.
  [[nodiscard]] virtual bool is_between_frames(Address /*current_frame*/) const { return false; }

  // Whether the chain is from this sample at all.
  [[nodiscard]] bool has_pinned() const { return pinned_; }

  // Whether the last copy showed that the thread had moved since the one before.
  [[nodiscard]] bool moved() const { return moved_; }

 protected:
  // Begins the work on a copy that shows the first `unchanged` frames as they were, and drops the others. False, and
  // the chain stays, if those are pinned.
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
  // A call that has not been taken yet, and how many copies in a row have shown it.
  struct Sighting {
    Address caller_code = 0;
    Address caller_instruction = 0;
    Address callee_code = 0;
    int copies = 0;
    bool seen_now = false;
  };

  [[nodiscard]] bool is_still(const ChainedFrame& top) const;
  bool accept(const Call& call);
  int count_sighting(const ChainedFrame& caller, const ChainedFrame& callee);
  void sight_calls_from(std::vector<ChainedFrame>::const_reverse_iterator caller);

  bool pinned_ = false;
  bool moved_ = false;
  std::vector<Sighting> sightings_;
  std::array<std::size_t, 6> unchanged_lately_{};  // For each of the last copies, in a ring.
  std::size_t copies_ = 0;
};

}  // namespace pystack::python
