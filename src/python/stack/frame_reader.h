#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "profile/stack_table.h"
#include "python/code/code_cache.h"
#include "target/mirror.h"

namespace pystack::python {

// The words of a frame that change when it moves on, calls, returns or is replaced.
struct FrameWords {
  Address executable = 0;
  Address previous = 0;
  Address instruction = 0;
  std::int64_t stack = 0;  // `Layout::frame`'s `stack_pointer`, `stack_top` or `state`.

  bool operator==(const FrameWords&) const = default;
};

enum class Owner : std::uint8_t {
  Thread,     // It lies in the thread's data stack.
  Generator,  // It lies in a generator or a coroutine.
  Heap,       // It is an object of its own.
  C,          // It marks where C code entered the interpreter, and has no code.
};

// One link of a thread's chain of frames.
struct ChainedFrame {
  Address address = 0;
  FrameWords words;
  CodeCache::Pointer code;
  mutable std::uint64_t checked_epoch = 0;  // As the code's own, which would cost a cache miss to look at.
  std::uint32_t unit = 0;
  Owner owner = Owner::C;
  bool shown = false;           // The interpreter's own tracebacks hold it: it is no shim, and is not being set up.
  bool called_from_c = false;   // Only where that is not told by an entry under it.
  StackId stack = kEmptyStack;  // Up to and with this frame.

  // Only for a frame with code.
  [[nodiscard]] Site& site() const { return code->sites[unit]; }
  [[nodiscard]] Address end() const { return address + code->frame_size; }
};

// Reads single frames of one thread out of that thread's mirror.
class FrameReader {
 public:
  FrameReader(const Layout& layout, Mirror& memory, CodeCache& codes)
      : layout_(layout), memory_(memory), codes_(codes) {}

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Mirror& memory() const { return memory_; }
  [[nodiscard]] CodeCache& codes() const { return codes_; }

  [[nodiscard]] Read<ChainedFrame> read(Address address) const;

  // How many of these frames, from the first on, the copy shows as they were. An entry from C is not read again: it
  // lasts as long as the frame that it called.
  [[nodiscard]] std::size_t count_unchanged(std::span<const ChainedFrame> frames) const;

  // Whether the copy shows the same function under the same caller, wherever that stands now.
  [[nodiscard]] bool is_same_call(const ChainedFrame& frame) const;

  // Whether the place in the data stack is known to hold no live frame on top of `below`, which may be null.
  [[nodiscard]] bool is_vacant(Address address, const ChainedFrame* below) const;

  // Whether the frame is known not to be the one that its interpreter loop runs.
  [[nodiscard]] bool is_set_aside(const ChainedFrame& frame) const {
    return layout_.frame.stack_top && frame.words.stack >= 0;
  }

  // Of a frame on the heap: whether it has begun and has neither returned nor yielded.
  [[nodiscard]] bool is_executing(const FrameWords& words) const { return words.stack == layout_.frame.executing; }

  // The words of the frame at `address`, if the copy holds it.
  [[nodiscard]] std::optional<FrameWords> peek(Address address) const;

  // Whether `object` lies within these slots of the frame's value stack, counted from the first free one.
  [[nodiscard]] bool has_operand(const ChainedFrame& frame, Address object, int first_slot, int last_slot) const;

  // Whether the frame's value stack refers to `object`, or last did.
  [[nodiscard]] bool refers_to(const ChainedFrame& frame, Address object) const;

  // A function in the frame's value stack that has this code, or null. It reads the target for each slot.
  [[nodiscard]] Address find_function(const ChainedFrame& frame, Address code) const;

  [[nodiscard]] Address function_of(const ChainedFrame& frame) const;

  // Null for an ordinary frame.
  [[nodiscard]] Address generator_of(const ChainedFrame& frame) const;

 private:
  [[nodiscard]] Read<ChainedFrame> read_heap_frame(ChainedFrame frame) const;
  [[nodiscard]] std::pair<Address, Address> first_operands(const ChainedFrame& frame) const;
  [[nodiscard]] bool holds(Address first_slot, Address end, Address object) const;

  const Layout& layout_;
  Mirror& memory_;
  CodeCache& codes_;
};

}  // namespace pystack::python
