#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "python/call_evidence.h"
#include "python/data_stack.h"
#include "python/frame_chain.h"

namespace pystack::python {

// Finds the stack of a thread that runs while it is copied.
//
// The thread state's frame pointer is stale by the time that the frames are copied, and to trust it favours shallow
// stacks. So the walk climbs the data stack from the outermost frame that changed, weighs each call, and finds the
// top in the frames themselves. Where it cannot go on, the frames so far are a stack that existed. They are pinned:
// a later copy may complete them but not replace them, since a fresh start would favour code that is easy to read.
class RunningWalk {
 public:
  RunningWalk(const FrameReader& reader, FrameChain& chain) : reader_(reader), chain_(chain) {}

  // Starts a sample.
  void begin();

  // Works on the present copy. True once the chain is whole; otherwise it wants another copy.
  bool advance(Address current_frame, Address newest_chunk);

  // Whether the chain is from this sample at all.
  [[nodiscard]] bool has_pinned() const { return pinned_; }

 private:
  // A call that was not taken on its evidence, and how many copies in a row have shown it.
  struct Refusal {
    Address caller_instruction = 0;
    Address callee_code = 0;
    int sightings = 0;
    bool seen_now = false;
  };

  enum class Link : std::uint8_t { Made, Refused, Broken };

  bool climb(Address current_frame);
  [[nodiscard]] bool is_finalizing(const ChainedFrame& returned) const;
  void drop_unwound(Address current_frame);
  bool crown(Address current_frame);
  bool extend_by_known_generator();
  Link link(Address address);
  void cut_to(std::size_t count);
  void drop_trailing_entries();
  bool accept(const Call& call);
  void remember_generator(Address address);

  const FrameReader& reader_;
  FrameChain& chain_;
  DataStack data_stack_;
  Address root_ = 0;
  bool pinned_ = false;
  std::size_t unchanged_ = 0;
  Refusal refusal_;
  std::vector<ChainedFrame> passed_;
  std::array<Address, 8> generators_{};  // Frames of generators that ran lately.
  std::size_t oldest_generator_ = 0;
};

}  // namespace pystack::python
