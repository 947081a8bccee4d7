#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "profile/stack_table.h"
#include "python/code/code_cache.h"
#include "target/mirror.h"

namespace pystack::python {

inline constexpr Address kUnitSize = 2;  // `sizeof(_Py_CODEUNIT)`

// The fields of a frame that change when it advances, calls, returns or is replaced. A frame is a `_PyInterpreterFrame`
// from 3.11 on, and a `PyFrameObject` before.
struct FrameWords {
  // No real `stack` has this value, so a frame with it never counts as unchanged.
  static constexpr std::int64_t kReconstructed = -(1 << 16);

  Address executable = 0;   // `f_executable` or `f_code`.
  Address previous = 0;     // `previous` or `f_back`.
  Address instruction = 0;  // `instr_ptr`, `prev_instr` or `f_lasti`.
  std::int64_t stack = 0;   // `stackpointer`, `stacktop`, `f_state` or `f_executing`.

  bool operator==(const FrameWords&) const = default;
};

enum class Owner : std::uint8_t {
  Thread,     // `FRAME_OWNED_BY_THREAD`: the frame lies in a `_PyStackChunk`.
  Generator,  // `FRAME_OWNED_BY_GENERATOR`: the frame is the `gi_iframe` of a generator or a coroutine.
  Heap,       // A `PyFrameObject` of 3.10 or before.
  C,          // An entry frame: it marks a call of `_PyEval_EvalFrameDefault`, and has no code.
};

// One link of a thread's chain of frames.
struct ChainedFrame {
  Address address = 0;
  FrameWords words;
  CodeCache::Pointer code;
  mutable std::uint64_t checked_epoch = 0;  // A copy of `code->checked_epoch`, to save a cache miss.
  std::uint32_t unit = 0;
  Owner owner = Owner::C;
  bool shown = false;           // Tracebacks show it: it is no shim, and not `_PyFrame_IsIncomplete`.
  bool called_from_c = false;   // `is_entry` of 3.11, which has no entry frames.
  StackId stack = kEmptyStack;  // The stack from the root through this frame.

  // Only for a frame with code.
  [[nodiscard]] Site& site() const { return code->sites[unit]; }
  [[nodiscard]] Address end() const { return address + code->frame_size; }
};

// Whether a frame with a callee is a generator that passes a `throw` on to the one that it delegates to. In 3.9
// it stays suspended just before its `YIELD_FROM`, and nothing links it to the frame that threw.
inline bool passes_on_throw(const ChainedFrame& frame) {
  return frame.owner == Owner::Heap && frame.code->is_resumable && frame.words.previous == 0 &&
         frame.site().action == Action::Inert;
}

// Reads single frames of one thread out of its `Mirror`. "The copy" is what the last batch read into that mirror.
class FrameReader {
 public:
  FrameReader(const Layout& layout, Mirror& memory, CodeCache& codes)
      : layout_(layout), memory_(memory), codes_(codes) {}

  // Decodes the first `Layout::frame.header_size` bytes of a frame.
  [[nodiscard]] FrameWords words_in(const std::byte* header) const;

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Mirror& memory() const { return memory_; }
  [[nodiscard]] CodeCache& codes() const { return codes_; }

  [[nodiscard]] Read<ChainedFrame> read(Address address) const;

  // How many of these frames, from the first on, are unchanged in the copy. An entry frame is not compared, because it
  // lasts as long as the frame that it called.
  [[nodiscard]] std::size_t count_unchanged(std::span<const ChainedFrame> frames) const;

  // Whether the copy has the same code object and the same caller at the frame's address, at whatever instruction.
  [[nodiscard]] bool is_same_call(const ChainedFrame& frame) const;

  // Whether this address in the data stack is known to hold no live frame. `below` is the data stack's frame before it,
  // or null.
  [[nodiscard]] bool is_vacant(Address address, const ChainedFrame* below) const;

  // Whether `stacktop` shows that the frame is not the one that its interpreter loop executes. The loop sets `stacktop`
  // to -1, and saves the real value when the frame makes an inlined call or returns.
  [[nodiscard]] bool has_saved_stack_top(const ChainedFrame& frame) const {
    return layout_.frame.stack_top && frame.words.stack >= 0;
  }

  [[nodiscard]] bool is_entry(Address address) const;

  // The words of the frame at `address`, if the copy holds it.
  [[nodiscard]] std::optional<FrameWords> peek(Address address) const;

  // What lies in this slot of the frame's value stack, counted from the first free one. Null if there is no such slot.
  [[nodiscard]] Address operand(const ChainedFrame& frame, int slot) const;

  // Whether `object` lies within these slots of the frame's value stack, counted from the first free one.
  [[nodiscard]] bool has_operand(const ChainedFrame& frame, Address object, int first_slot, int last_slot) const;

  // What a slot of the frame's value stack holds, counted from its bottom.
  [[nodiscard]] Address in_slot(const ChainedFrame& frame, std::int8_t slot) const;

  // The lowest slot that holds `object`. Popped slots count too, since they are not cleared.
  [[nodiscard]] std::optional<std::int8_t> slot_of(const ChainedFrame& frame, Address object) const;
  [[nodiscard]] bool refers_to(const ChainedFrame& frame, Address object) const {
    return slot_of(frame, object).has_value();
  }

  // `f_funcobj`, or `f_func` in 3.11.
  [[nodiscard]] Address function_of(const ChainedFrame& frame) const;

  // From 3.11: the `PyGenObject` that owns the frame. Null for an ordinary frame.
  [[nodiscard]] Address generator_of(const ChainedFrame& frame) const;

 private:
  [[nodiscard]] Read<ChainedFrame> read_heap_frame(ChainedFrame frame) const;

  const Layout& layout_;
  Mirror& memory_;
  CodeCache& codes_;
};

}  // namespace pystack::python
