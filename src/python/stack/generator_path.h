#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "python/stack/data_stack.h"
#include "python/stack/generator_calls.h"

namespace pystack::python {

// Puts back the generators and coroutines that ran at the instant of a copy, but had yielded or ended by the time that
// they were read. It is for 3.11 and later.
//
// Each task of an event loop has coroutines of its own, so the copy seldom holds those that run, and each takes a read
// of 2 µs. One that has stopped meanwhile keeps its code, but loses its `previous`. Its caller is then the only one
// that its code has lately had, and the caller's line is the only one that makes that call, or else stays unknown.
class GeneratorPath {
 public:
  explicit GeneratorPath(const FrameReader& reader) : reader_(reader) {}

  // Finds the way from the frame at `address` down to `base`, which is as the copy shows it. False if a call on it is
  // in doubt, or if it has no generator. `frame_slot` is the address of `current_frame`.
  bool trace(Address address, const ChainedFrame& base, const DataStack& data_stack, Address frame_slot);

  // Of the last `trace`, innermost first and without `base`. A caller that was not read has no address.
  [[nodiscard]] const std::vector<ChainedFrame>& frames() const { return frames_; }
  [[nodiscard]] bool has_generator() const;

  // Whether it failed at what may be a generator that `base` has resumed through C, and whose caller is not known.
  [[nodiscard]] bool lacks_resumer() const { return lacks_resumer_; }

  // Whether the frame is of a generator that has never been seen to resume another.
  bool is_leaf(Address address);

 private:
  std::optional<ChainedFrame> read_stopped(Address address);
  bool follow(const ChainedFrame& base, const DataStack& data_stack);
  [[nodiscard]] bool is_argument_at_loop(const ChainedFrame& base, const ChainedFrame& callee) const;
  bool is_called_by_base(const ChainedFrame& base, const CallerLink& link);
  bool add_caller(const CallerLink& link);
  bool add_usual_caller();
  void add(ChainedFrame frame, std::optional<std::uint32_t> unit);
  void add_entry(std::optional<Address> entry);

  const FrameReader& reader_;
  std::vector<ChainedFrame> frames_;
  bool lacks_resumer_ = false;
  std::map<Address, Address> codes_by_bytecode_;  // Of generators, by the start of their bytecode.
  std::set<Address> mentionable_;                 // Their names and code objects, as in a `Mention`.
};

}  // namespace pystack::python
