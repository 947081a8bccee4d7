#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "python/stack/call_history.h"
#include "python/stack/frame_chain.h"

namespace pystack::python {

// One `PyFrameObject`, as one copy shows it.
struct HeapFrame {
  ChainedFrame frame;
  Address operands = 0;   // `f_valuestack`
  Address generator = 0;  // `f_gen`

  bool is_executing = false;
  bool is_freed = false;

  // Its `ob_refcnt` is over 1, as it is while the `f_back` of a callee points to it. Unlike that callee, the count is
  // copied at the same instant as `f_lasti`.
  bool has_callee = false;

  bool is_caller_assumed = false;  // A generator that has yielded: its caller is the only one that it has had lately.
  bool shows_call = false;         // Its line, or its value stack, shows that it is calling the frame above it.
  bool is_bracketed = false;       // It was the same just before and just after the copy.

  // From the later copies of the sample.
  int repeats = 0;         // How many in a row have shown it at this instruction, with the same callee executing.
  bool is_proven = false;  // There have been enough of those.
  bool has_moved = false;
  bool has_changed_caller = false;

  [[nodiscard]] CachedCode& code() const { return *frame.code; }
  [[nodiscard]] CallHistory& history() const { return history_of(*frame.code); }
  [[nodiscard]] bool is_calling() const { return is_executing && has_callee; }
  [[nodiscard]] std::optional<std::uint32_t> unit_as_top() const {
    return is_executing ? frame.unit : only_line_of(code());
  }

  // How much of the value stack is searched for a callee.
  [[nodiscard]] std::uint32_t operands_size() const { return std::min<std::uint32_t>(code().stack_size, 16 * kWord); }
};

// The frames along `f_back` from one frame, innermost first, whether or not they still execute. A frame that has
// returned stays its code's `co_zombieframe`, and keeps its `f_code` and its `f_back` until the next call.
class HeapPath {
 public:
  // Frames further from the top than this last far longer than a copy.
  static constexpr std::size_t kMaxDoubtedFrames = 64;

  explicit HeapPath(const FrameReader& reader) : reader_(&reader) {}

  // Follows `f_back` to the root, or until it meets a frame of `chain` that still executes, which is then the last of
  // the path. False if the links lead nowhere, or cannot be trusted.
  bool trace(Address top, Mirror& copy, const FrameChain& chain);

  // Reads the first headers for the next `trace` now, down to one of the first `stable_frames` of `chain`.
  void read_ahead(Address top, Mirror& copy, const FrameChain& chain, std::size_t stable_frames);

  [[nodiscard]] std::span<HeapFrame> frames() { return frames_; }
  [[nodiscard]] std::span<const HeapFrame> frames() const { return frames_; }

  // How many frames of the chain lie under the path.
  [[nodiscard]] std::size_t outer_frames() const { return outer_frames_; }

  // The code that called the frame at `index`, for a `CallerHistory`. Null if that caller is stable, or there is none.
  [[nodiscard]] Address caller_code(std::size_t index) const;

  // Whether what lies above the frame at `index` may depend on what lies under it, or on its line.
  [[nodiscard]] bool needs_bracket(std::size_t index) const;

  // Whether the caller of that frame belongs to the same run as the frames above it.
  [[nodiscard]] bool is_caller_sure(std::size_t index) const;
  [[nodiscard]] bool are_callers_sure() const;

  // The instruction at which that frame stood, or one on the same line. Nothing if the line is not known.
  [[nodiscard]] std::optional<std::uint32_t> unit_of(std::size_t index) const;

  [[nodiscard]] bool has_same_calls(const HeapPath& other) const;

  // Where the frame at `index`, which is not the top, calls the one above it.
  [[nodiscard]] CallSites& sites(std::size_t index) const {
    return sites_of(reader_->codes(), frames_[index].code(), frames_[index - 1].code());
  }

  // The header at `address` in `copy`, without its code. It has no address if it is unreadable.
  [[nodiscard]] HeapFrame read(Address address, Mirror& copy) const;

  // Adds the code and the unit to such a header. False if they are not valid.
  bool find_code(HeapFrame& frame) const;

 private:
  bool follow_links(Address top, Mirror& copy, const FrameChain& chain);
  bool is_root(const HeapFrame& frame, Mirror& copy) const;
  bool is_on_free_list(int freed_in_a_row);
  static std::optional<std::size_t> place_in(const FrameChain& chain, const HeapFrame& frame);
  [[nodiscard]] bool is_link_trusted(std::size_t index) const;

  const FrameReader* reader_;
  std::vector<HeapFrame> frames_;
  std::vector<HeapFrame> ahead_;
  std::size_t outer_frames_ = 0;
};

}  // namespace pystack::python
