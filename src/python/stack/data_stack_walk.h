#pragma once

#include <algorithm>
#include <array>

#include "python/stack/data_stack.h"
#include "python/stack/generator_path.h"
#include "python/stack/pending_calls.h"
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
//
// `PyThreadState.current_frame` is not copied at the same instant as the frames, and a popped frame is soon
// overwritten. So the walk goes from the outermost frame that changed towards the callees, checks each call, and finds
// the top in the frames themselves. Where it cannot go on, the frames so far are a stack that did exist. The walk
// commits to them: a later copy in the same sample may add callees but not replace them, because starting afresh would
// favour code that is easy to read. For the same reason, a generator that has stopped before it could be read is not
// waited for, but put back by a `GeneratorPath`.
class DataStackWalk final : public RunningWalk {
 public:
  DataStackWalk(const FrameReader& reader, FrameChain& chain)
      : reader_(reader), chain_(chain), path_(reader), resumer_before_(reader.memory().pages()) {}

  Outcome advance(const Start& start) override;
  void reset() override;
  void note_still() override { mismatches_ = 0; }
  [[nodiscard]] Mirror::Order order(Address state, Address frame_slot) const override;
  void add_to_batch(Batch& batch) override;

 private:
  enum class Link : std::uint8_t { Made, Rebuilt, Refused, Broken };

  void read_generators_ahead(Address current_frame) const;
  bool walk(const Start& start);
  void note_resumer();
  [[nodiscard]] bool copies_current_frame_first() const {
    return resumed_by_c_lately_ > 0 && resumer_before_.is_empty();
  }
  bool start_from(std::size_t unchanged);
  [[nodiscard]] bool is_resuming_a_generator() const;
  [[nodiscard]] bool is_between_frames(Address current_frame) const;
  bool push_data_stack_frames(Address current_frame);
  [[nodiscard]] bool is_finalizing(const ChainedFrame& returned) const;
  void drop_raised(Address current_frame);
  bool drop_unwound(Address current_frame);
  bool push_running_generators(Address current_frame);
  [[nodiscard]] bool awaits_idle_generator(const ChainedFrame& top) const;
  bool push_known_generators();
  bool push_generators_over_moved_top();
  bool extend_by_known_generator(bool also_through_c);
  bool find_way_down(Address address);
  Link link(Address address);
  Link link_or_rebuild(Address address);
  bool rebuild(Address address);
  bool push_resumed_generator();
  bool add_passed();
  bool accept(const Call& call);
  bool has_resumer_stayed(const Call& call);
  [[nodiscard]] const ChainedFrame* outer_generator() const;
  [[nodiscard]] bool has_shared_generator() const;
  [[nodiscard]] bool is_still(const ChainedFrame& top) const;
  [[nodiscard]] std::size_t fewest_unchanged() const { return std::ranges::min(unchanged_lately_); }
  void cut_to(std::size_t count);
  void drop_trailing_entries();

  const FrameReader& reader_;
  FrameChain& chain_;
  std::vector<ChainedFrame> passed_;  // As `FrameChain::descend` leaves it.
  PendingCalls pending_calls_;
  GeneratorPath path_;
  Mirror resumer_before_;  // Copied just before the thread's own memory. See `has_resumer_stayed`.
  Address frame_slot_ = 0;
  bool is_current_frame_first_ = false;  // In the present copy.
  Address inner_generator_ = 0;
  Address copied_first_ = 0;  // The generator that the present copy read right after `resumer_before_`.

  bool is_committed_ = false;  // The chain comes from this sample, and not from an earlier one.
  bool lacks_line_ = false;    // A frame that `path_` has given has no known line.
  int generators_missed_ = 0;  // In this sample: those that lay outside the copy, and had stopped when they were read.
  bool has_moved_ = false;     // The last copy showed that the thread had moved since the one before.
  std::size_t unchanged_ = 0;  // How many frames of the chain the last copy showed as they were.
  std::array<std::size_t, 6> unchanged_lately_{};  // The same for the last copies, in a ring.
  std::size_t copies_ = 0;
  int resumed_by_c_lately_ = 0;  // For how many more copies it counts that C code has resumed a generator.

  // The number of copies in a row in which `current_frame` was `mismatched_frame_`, but the walk ended elsewhere.
  int mismatches_ = 0;
  Address mismatched_frame_ = 0;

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
