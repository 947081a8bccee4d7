#pragma once

#include <optional>
#include <vector>

#include "python/stack/running_walk.h"

namespace pystack::python {

// For frames that are objects of their own. Each code object keeps its last frame for its next call, so the frames
// that ran lately are where the next ones will be, and each says whether it is executing.
class HeapWalk final : public RunningWalk {
 public:
  using RunningWalk::RunningWalk;

  bool advance(Address current_frame, Address newest_chunk) override;
  [[nodiscard]] Address most_wanted() const override;

 private:
  // A frame as we last saw it.
  struct Known {
    Address frame = 0;
    Address caller = 0;
    CodeCache::Pointer code;
    Address generator = 0;
  };

  void remember(const ChainedFrame& frame);
  Address skip_returned(Address frame);
  bool link(Address frame);
  [[nodiscard]] Address executing_callee() const;
  bool extend();
  bool continue_from_moved_top();

  std::vector<Known> known_;
  std::size_t remembered_ = 0;
  std::optional<Known> wanted_;  // The callee whose function or generator the pinned top held.
};

}  // namespace pystack::python
