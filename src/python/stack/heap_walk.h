#pragma once

#include <optional>
#include <vector>

#include "python/stack/running_walk.h"

namespace pystack::python {

// The walk for 3.10 and before, where each frame is a `PyFrameObject` on the heap. A code object keeps its last frame
// in `co_zombieframe` for its next call, so new frames mostly appear at the addresses of recent ones. Each frame says
// in `f_state` or `f_executing` whether it runs.
class HeapWalk final : public RunningWalk {
 public:
  using RunningWalk::RunningWalk;

  bool advance(Address current_frame, Address newest_chunk) override;
  [[nodiscard]] Address most_wanted() const override;

 private:
  // A recent frame, as it was last seen.
  struct RecentFrame {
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

  std::vector<RecentFrame> recent_;
  std::size_t remembered_ = 0;
  // The callee whose function or generator the committed top frame had on its value stack.
  std::optional<RecentFrame> wanted_;
};

}  // namespace pystack::python
