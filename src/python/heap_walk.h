#pragma once

#include "python/running_walk.h"

namespace pystack::python {

// For frames that are objects of their own. Each code object keeps its last frame for its next call, so the frames
// that ran lately are where the next ones will be, and each says whether it is executing.
class HeapWalk final : public RunningWalk {
 public:
  using RunningWalk::RunningWalk;

  bool advance(Address current_frame, Address newest_chunk) override;
  [[nodiscard]] Address most_wanted() const override;

 private:
  bool extend();
  bool continue_from_moved_top();
  Address skip_returned(Address frame);
  bool link(Address frame);
  Address known_callee();
  [[nodiscard]] Address last_callee_of(const ChainedFrame& caller) const;

  Recent<32> known_;
  IntegerMap<Address> callees_;  // The frame that was last called, by its caller and instruction.
  Address wanted_ = 0;           // The frame that the pinned top last called.
};

}  // namespace pystack::python
