#pragma once

#include <algorithm>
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

  // Lets go of the pinned frames, for the next sample.
  void reset();

  // Works on the present copy. True once the chain is whole; otherwise it wants another copy.
  bool advance(Address current_frame, Address newest_chunk);

  // Whether the chain is from this sample at all.
  [[nodiscard]] bool has_pinned() const { return pinned_; }

  // Whether the last copy showed that the thread had moved since the one before.
  [[nodiscard]] bool moved() const { return moved_; }

  // The frame that the next copy should take first.
  [[nodiscard]] Address most_wanted() const;

 private:
  // A call that was not taken on its evidence, and how many copies in a row have shown it.
  struct Refusal {
    Address caller_instruction = 0;
    Address callee_code = 0;
    int sightings = 0;
    bool seen_now = false;
  };

  // The last few distinct addresses of a kind.
  template <std::size_t kCount>
  class Recent {
   public:
    [[nodiscard]] auto begin() const { return addresses_.begin(); }
    [[nodiscard]] auto end() const { return addresses_.end(); }
    [[nodiscard]] bool holds(Address address) const {
      return address != 0 && std::find(begin(), end(), address) != end();
    }
    void remember(Address address) {
      if (!holds(address)) addresses_[added_++ % kCount] = address;
    }

   private:
    std::array<Address, kCount> addresses_{};
    std::size_t added_ = 0;
  };

  enum class Link : std::uint8_t { Made, Refused, Broken };

  bool climb(Address current_frame);
  [[nodiscard]] bool is_finalizing(const ChainedFrame& returned) const;
  bool drop_unwound(Address current_frame);
  bool crown(Address current_frame);
  [[nodiscard]] bool awaits_idle_generator(const ChainedFrame& top) const;
  bool crown_with_known_generators();
  bool crown_moved_top();
  bool extend_by_known_generator(bool also_through_c);
  bool find_way_down(Address address);
  Link link(Address address);
  void cut_to(std::size_t count);
  void drop_trailing_entries();
  bool accept(const Call& call);

  const FrameReader& reader_;
  FrameChain& chain_;
  DataStack data_stack_;
  Address root_ = 0;
  bool pinned_ = false;
  bool moved_ = false;
  bool wants_generators_ = false;
  Address outer_generator_ = 0;  // The last one that a frame of the data stack ran.
  std::size_t unchanged_ = 0;
  Refusal refusal_;
  std::vector<ChainedFrame> passed_;
  Recent<8> generators_;  // Frames of generators that ran lately.
  Recent<32> entries_;    // Where entries from C have lain.
};

}  // namespace pystack::python
