#pragma once

#include <optional>

#include "python/stack/frame_reader.h"

// Learns who resumes a generator or a coroutine and what it calls, for the `CallHistory` of their code. From 3.11.
namespace pystack::python {

// What a frame's `previous` leads to.
struct CallerLink {
  Address caller = 0;            // Null once a generator has yielded or ended.
  std::optional<Address> entry;  // If C code made the call. In 3.11, an entry frame has no address.
};

CallerLink link_of(const FrameReader& reader, const ChainedFrame& frame);

inline bool is_generator(const ChainedFrame& frame) { return frame.owner == Owner::Generator; }
inline bool is_running(const ChainedFrame& frame) { return frame.words.previous != 0; }

// Whether `FOR_ITER` and `SEND` always resume a generator through C: 3.11 has no other way, and the free-threaded 3.13
// specializes no instruction.
inline bool always_resumes_through_c(const Layout& layout) {
  return layout.frame.is_entry || (layout.version.free_threaded && layout.frame.stack_top);
}

// Nothing unless `address` is that of a generator's frame.
std::optional<ChainedFrame> read_generator(const FrameReader& reader, Address address);

// Whether the caller is at an instruction that makes such a call, and has the callee on its value stack.
bool shows_call(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee);

// Reads the two once more, since the address of either may have gone to other code between their reads.
bool are_still_there(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee,
                     bool at_same_instruction = false);

// Whether C code that `base` has called had resumed the generator. `base` was read before it, and is read again.
bool shows_resumption_through_c(const FrameReader& reader, const ChainedFrame& base, const ChainedFrame& generator,
                                const CallerLink& link);

// A coroutine often takes the address of the one that its caller awaited just before. So if the caller names it on
// other lines only, both are read again.
bool may_be_on_line(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee);

// `caller` is a generator that several frames resume, and `resumer` the one of them in the copy. Loops that alternate
// within one copy can pair it with the callee of another. So a callee that varies must last, unless one of the two
// names it.
bool may_be_under(const FrameReader& reader, const ChainedFrame& resumer, const ChainedFrame& caller,
                  const ChainedFrame& callee);

// Learns a call that is beyond doubt, with its line. It ignores one between two ordinary frames.
void note_call(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee,
               std::optional<Address> entry);

// Learns what it can from a caller that was read after its callee, and may have moved on or been replaced. The call
// counts, and the result is true, if the caller's bytecode names the callee or the caller was ever seen to hold it.
bool note_link(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee,
               std::optional<Address> entry);

// Spends a few reads on the generator at `address`, since a brief step is always over by the time that a sample reads
// it. If it is suspended, it still holds the one that it awaits. And if it has ended, its address is soon used again,
// so that we may catch another generator there while that is linked to its caller.
void study_generator(const FrameReader& reader, Address address);

// The same for whichever generators `current_frame`, which lies at `frame_slot`, shows in the next microseconds. That
// is the way to catch the outermost coroutine of a task while it is linked to `base`, which resumes it through C.
void study_running_generators(const FrameReader& reader, Address frame_slot, const ChainedFrame& base);

}  // namespace pystack::python
