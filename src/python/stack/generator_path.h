#pragma once

#include <map>
#include <optional>
#include <vector>

#include "python/stack/call_history.h"
#include "python/stack/data_stack.h"
#include "python/stack/frame_reader.h"

namespace pystack::python {

// Puts back the generators and coroutines that ran at the instant of a copy, but had yielded or ended by the time that
// they were read. It is for 3.11 and later.
//
// Each task of an event loop has coroutines of its own, so the copy seldom holds those that run, and each takes a read
// of 2 µs. One that has stopped meanwhile keeps its code, but loses its `previous`. Its caller is then the only one
// that its code has lately had. A call counts only if the caller's bytecode names the callee, or if the caller was
// once seen to hold it. Its line is the only one that makes that call, and otherwise stays unknown.
class GeneratorPath {
 public:
  explicit GeneratorPath(const FrameReader& reader) : reader_(reader) {}

  // Learns a call that a walk has accepted. `below` is the link under the callee: the caller, or an entry frame.
  void note_call(const ChainedFrame& caller, const ChainedFrame& below, const ChainedFrame& callee);

  // Finds the way from the frame at `address` down to `base`, which is as the copy shows it. False if a call on it is
  // in doubt, or if it has no generator.
  bool trace(Address address, const ChainedFrame& base, const DataStack& data_stack);

  // Of the last `trace`, innermost first and without `base`. A caller that was not read has no address.
  [[nodiscard]] const std::vector<ChainedFrame>& frames() const { return frames_; }
  [[nodiscard]] bool has_generator() const;

  // Whether the frame is of a generator that has never been seen to resume another.
  bool is_leaf(Address address);

 private:
  // What a frame's `previous` leads to.
  struct Link {
    Address caller = 0;
    std::optional<Address> entry;  // If C code made the call. In 3.11, an entry frame has no address.
  };

  std::optional<ChainedFrame> read_generator(Address address);
  [[nodiscard]] Link link_of(const ChainedFrame& frame, const DataStack& data_stack) const;
  [[nodiscard]] bool shows_call(const ChainedFrame& caller, const ChainedFrame& callee) const;
  [[nodiscard]] bool are_still_there(const ChainedFrame& caller, const ChainedFrame& callee, bool unmoved) const;
  void learn(const ChainedFrame& caller, const ChainedFrame& callee, std::optional<Address> entry);
  bool is_called_by_base(const ChainedFrame& base, const Link& link);
  bool add_caller(const Link& link);
  bool add_usual_caller();
  void add(ChainedFrame frame, std::optional<std::uint32_t> unit);
  void add_entry(std::optional<Address> entry);

  const FrameReader& reader_;
  std::vector<ChainedFrame> frames_;
  std::map<Address, Address> codes_by_bytecode_;  // Of generators, by the start of their bytecode.
};

}  // namespace pystack::python
