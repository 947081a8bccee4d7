#pragma once

#include <algorithm>
#include <array>

#include "python/stack/data_stack.h"
#include "python/stack/running_walk.h"

namespace pystack::python {

// The last `kCount` distinct addresses that were given to `remember`.
template <std::size_t kCount>
class Recent {
 public:
  [[nodiscard]] auto begin() const { return addresses_.begin(); }
  [[nodiscard]] auto end() const { return begin() + static_cast<std::ptrdiff_t>(std::min(added_, kCount)); }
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

// The walk for 3.11 and later. Ordinary frames lie end to end in the data stack. The frames of generators lie in their
// `PyGenObject`, and are linked in between and above them.
class DataStackWalk final : public RunningWalk {
 public:
  using RunningWalk::RunningWalk;

  bool advance(Address current_frame, Address newest_chunk) override;
  [[nodiscard]] Address most_wanted() const override;
  [[nodiscard]] bool is_between_frames(Address current_frame) const override;

 private:
  enum class Link : std::uint8_t { Made, Refused, Broken };

  bool push_data_stack_frames(Address current_frame);
  [[nodiscard]] bool is_finalizing(const ChainedFrame& returned) const;
  bool drop_unwound(Address current_frame);
  bool push_running_generators(Address current_frame);
  [[nodiscard]] bool awaits_idle_generator(const ChainedFrame& top) const;
  bool push_known_generators();
  bool push_generators_over_moved_top();
  bool extend_by_known_generator(bool also_through_c);
  bool find_way_down(Address address);
  Link link(Address address);

  DataStack data_stack_;
  Address root_ = 0;
  // The last words above the top that were no frame. To find that out again would cost several reads.
  FrameWords leftover_;
  bool wants_generators_ = false;  // The committed frames lack only the generators on top.
  Address outer_generator_ = 0;    // The last generator frame that a frame of the data stack resumed.
  Recent<8> generators_;           // Frames of generators that ran lately.
  Recent<32> entries_;             // Addresses on the C stack where entry frames were seen.
};

}  // namespace pystack::python
