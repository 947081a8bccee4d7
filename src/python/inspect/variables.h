#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "python/code/code_cache.h"
#include "python/stack/frame_reader.h"

namespace pystack::python {

// A frame that has begun and not ended: one of a thread, or a suspended one.
struct LiveFrame {
  Address address = 0;
  CodeCache::Pointer code;
  std::uint32_t unit = 0;
  Address instruction = 0;  // The word from which `unit` comes.
};

// The frames of a chain that tracebacks show.
std::vector<LiveFrame> live_frames(std::span<const ChainedFrame> chain);

// How many outer frames of a chain came from the parent of a child of `multiprocessing` or of Celery's `billiard`, and
// will never go on.
std::size_t count_inherited(std::span<const ChainedFrame> chain);

// What a code object says of its variables and its `with` statements.
struct Scope {
  struct Variable {
    std::string name;
    bool is_cell = false;
  };

  struct Handler {
    std::uint32_t begin = 0, end = 0, target = 0, depth = 0;
    bool keeps_position = false;  // As that of every `with` does.
  };

  std::vector<Variable> variables;  // By slot. The free ones come last.
  std::vector<Handler> handlers;    // In rising order of `begin`.
};

// The entries of a `co_exceptiontable`, as far as they are whole.
std::vector<Scope::Handler> decode_handlers(std::span<const std::byte> table);

// Reads what frames and closures hold. What cannot be read is null, or is left out.
class Variables {
 public:
  Variables(const Objects& objects, CodeCache& codes) : objects_(objects), layout_(objects.layout()), codes_(codes) {}

  [[nodiscard]] const Objects& objects() const { return objects_; }
  [[nodiscard]] CodeCache& codes() const { return codes_; }

  [[nodiscard]] const Scope& scope(CachedCode& code) const;

  // The variables that are bound.
  [[nodiscard]] std::vector<Objects::Attribute> all(const LiveFrame& frame) const;

  // A variable, or an attribute of one: "self._lock".
  [[nodiscard]] Address find(const LiveFrame& frame, std::string_view path) const;

  // Where a function of this code has the variable's cell in its closure.
  [[nodiscard]] std::optional<std::size_t> place_in_closure(CachedCode& code, std::size_t cells,
                                                            std::string_view name) const;

  // The start of its value stack.
  [[nodiscard]] Address first_operand(const LiveFrame& frame) const;

  // The objects on its value stack, each bound method as its `self`. The top of the stack is not known while a frame
  // runs, so some of these are remains, and may have been freed.
  [[nodiscard]] std::vector<Address> possible_operands(const LiveFrame& frame) const;

  // Appends the context managers of the `with` statements whose body it is in. It may append a few other live objects.
  void add_managers(const LiveFrame& frame, std::vector<Address>& managers) const;

  // The context manager whose `__enter__` it is calling. Null where the code does not tell.
  [[nodiscard]] Address manager_being_entered(const LiveFrame& frame) const;

  // Whether the target's memory shows the frame at the same instruction of the same code.
  [[nodiscard]] bool is_unmoved(const LiveFrame& frame) const;

 private:
  [[nodiscard]] Address reference_at(Address slot) const;
  [[nodiscard]] Address value_of(const LiveFrame& frame, std::size_t index) const;
  [[nodiscard]] Address self_of(Address method) const;
  [[nodiscard]] Address manager_under(const LiveFrame& frame, std::uint32_t depth) const;

  const Objects& objects_;
  const Layout& layout_;
  CodeCache& codes_;
};

}  // namespace pystack::python
