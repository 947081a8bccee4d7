#pragma once

#include <cstddef>
#include <optional>

#include "python/stack/heap_path.h"
#include "python/stack/running_walk.h"

namespace pystack::python {

// The walk for 3.10 and before, where each frame is a `PyFrameObject` on the heap, and no two are copied at one
// instant.
//
// The instant of the sample is that of `PyThreadState.frame`, which is read before any frame that moves. That
// frame is the top of the stack, even if it has returned by the time that we read it, and so brief calls get their due.
// Its callers are its `HeapPath`. What the first copy leaves open, further copies of only those frames may settle,
// since a hot function soon runs again:
//
// - A function with several callers may have been called again, from elsewhere. We wait for a copy in which it
//   executes. If it is not the top, it must also be the same just before and just after that copy.
// - A caller's line is the one that it is on, if `CallSites` has that line, and else the only one that it has.
// - A line that stays unknown is left out.
class HeapWalk final : public RunningWalk {
 public:
  HeapWalk(const FrameReader& reader, FrameChain& chain);

  Outcome advance(const Start& start) override;
  void reset() override { has_failed_ = false; }
  void note_still() override;
  void add_to_batch(Batch& batch) override;
  [[nodiscard]] Mirror::Order order(Address /*state*/, Address frame_slot) const override {
    return {{frame_slot, chain_.top_address()}};
  }

 private:
  void keep_stable_frames();
  bool trace(HeapPath& path, Address top, Mirror& copy);
  [[nodiscard]] bool may_have_other_code() const;

  [[nodiscard]] bool needs_only_top() const;
  bool probe_top();
  bool copy_again();
  void compare_with_copy(bool is_telling);
  void choose_path();
  [[nodiscard]] bool is_proving_a_call() const;

  [[nodiscard]] int count_open_lines(const HeapPath& path) const;
  bool look_again(Address top, bool is_telling);
  [[nodiscard]] bool is_settled() const;
  bool settle(Address top);
  Quality fill_chain();

  const FrameReader& reader_;
  FrameChain& chain_;

  // A further copy: the frames of the paths so far, and before and after them those that need a bracket.
  Mirror before_;
  Mirror copy_;
  Mirror after_;
  Batch batch_;

  HeapPath path_;   // The best so far, if `has_path_`.
  HeapPath later_;  // From the last copy.
  bool has_path_ = false;
  bool has_failed_ = false;  // An earlier instant of this sample gave no stack.
  Address last_top_ = 0;
  int restless_samples_ = 0;  // For how many more samples the last change of the top frame counts.
  Address frame_slot_ = 0;
  std::optional<Address> early_top_;  // Read by `add_to_batch`.
  std::size_t stable_frames_ = 0;

  // The fewest frames that stayed unchanged from one sample to the next, in this run of samples and in the one before.
  std::size_t fewest_unchanged_ = 0;
  std::size_t fewest_unchanged_before_ = 0;
  std::size_t samples_ = 0;
};

}  // namespace pystack::python
