#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "python/code/code_cache.h"
#include "python/stack/frame_reader.h"

namespace pystack::python {

// A frame that has started and not ended, whether it is on a thread's stack or suspended.
struct LiveFrame {
  Address address = 0;
  CodeCache::Pointer code;
  std::uint32_t unit = 0;
  Address instruction = 0;  // The frame's `instr_ptr`, `prev_instr` or `f_lasti`.

  // If set, its variables are taken from this copy of its thread, and so are of the same instant as its stack.
  Mirror* copy = nullptr;
};

// The frames of a chain that tracebacks show.
std::vector<LiveFrame> live_frames(std::span<const ChainedFrame> chain);
void add_live_frames(std::span<const ChainedFrame> chain, std::vector<LiveFrame>& frames, Mirror* copy);

// How many outer frames a child of `multiprocessing`, or of Celery's `billiard`, has inherited from its parent at the
// fork. Those frames never run again.
std::size_t count_inherited(std::span<const ChainedFrame> chain);

// What a code object says of its variables and its `with` statements.
struct Scope {
  struct Variable {
    std::string name;
    bool is_cell = false;
    bool is_argument = false;  // One of the first `co_argcount`, which can be given by position.
  };

  struct Handler {
    std::uint32_t begin = 0, end = 0, target = 0, depth = 0;
    bool saves_lasti = false;  // The entry's `lasti` bit, which is set for every `with`.
  };

  std::vector<Variable> variables;  // By index in `localsplus`. The free variables come last.
  std::vector<Handler> handlers;    // In rising order of `begin`.
};

// The entries of a `co_exceptiontable`, up to the first malformed one.
std::vector<Scope::Handler> decode_handlers(std::span<const std::byte> table);

// Reads a frame's `localsplus`: its variables, cells and value stack. What cannot be read is null, or is left out.
class Variables {
 public:
  Variables(const Objects& objects, CodeCache& codes) : objects_(objects), layout_(objects.layout()), codes_(codes) {}

  [[nodiscard]] const Objects& objects() const { return objects_; }
  [[nodiscard]] CodeCache& codes() const { return codes_; }

  [[nodiscard]] const Scope& scope(CachedCode& code) const;

  // The variables that are bound. Their names last as long as the frame's code.
  [[nodiscard]] std::vector<Objects::Attribute> all(const LiveFrame& frame) const;

  // A variable, or an attribute of one: "self._lock".
  [[nodiscard]] Address find(const LiveFrame& frame, std::string_view path) const;

  // The index of a free variable in the `func_closure` of a function with this code. `cells` is that tuple's length.
  [[nodiscard]] std::optional<std::size_t> place_in_closure(CachedCode& code, std::size_t cells,
                                                            std::string_view name) const;

  // What lies in that slot of `localsplus`, where a cell stays a cell, and in that slot of the value stack.
  [[nodiscard]] Address slot(const LiveFrame& frame, std::size_t index) const;
  [[nodiscard]] Address operand(const LiveFrame& frame, std::size_t index) const {
    return reference_at(first_operand(frame) + index * kWord);
  }

  // The address of the frame's value stack.
  [[nodiscard]] Address first_operand(const LiveFrame& frame) const;

  // The objects on the frame's value stack, with each bound method replaced by its `self`. The stack pointer is not
  // saved while a frame runs, so some of these were already popped, and may have been freed.
  [[nodiscard]] std::vector<Address> possible_operands(const LiveFrame& frame) const;

  // Appends the context managers of the `with` statements that the frame is inside. It may also append a few other live
  // objects.
  void add_managers(const LiveFrame& frame, std::vector<Address>& managers) const;

  // The context manager whose `__enter__` the frame is calling. Null if that cannot be told from `co_exceptiontable`.
  [[nodiscard]] Address manager_being_entered(const LiveFrame& frame) const;

  // Whether the target's memory shows the frame with the same code, and also at the same instruction.
  [[nodiscard]] bool has_same_code(const LiveFrame& frame) const;
  [[nodiscard]] bool is_unmoved(const LiveFrame& frame) const;

 private:
  [[nodiscard]] Address object_of(Address reference) const;
  [[nodiscard]] Address reference_at(Address slot) const { return object_of(objects_.word(slot)); }
  [[nodiscard]] Address word_of(const LiveFrame& frame, Address offset) const;
  [[nodiscard]] Address value_of(const LiveFrame& frame, std::size_t index) const;
  [[nodiscard]] Address self_of(Address method) const;
  [[nodiscard]] Address manager_under(const LiveFrame& frame, std::uint32_t depth) const;

  const Objects& objects_;
  const Layout& layout_;
  CodeCache& codes_;
};

}  // namespace pystack::python
