#pragma once

#include <vector>

#include "python/inspect/read_set.h"
#include "python/inspect/variables.h"

namespace pystack::python {

// Follows a chain of `PyCoroObject`, `PyGenObject` and `PyAsyncGenObject`, from each to the object that it awaits, as
// `cr_await` does. It caches what it learns about types, by their addresses.
class AwaitChains {
 public:
  static constexpr std::size_t kMaxDepth = 1 << 16;

  enum class End : std::uint8_t {
    Suspended,  // At a future, at a plain yield, or before the first step.
    Executing,  // The last frame runs, and its callees are on a thread's stack.
    Broken,
  };

  AwaitChains(const Variables& variables, ReadSet& read_set)
      : variables_(variables), objects_(variables.objects()), layout_(objects_.layout()), read_set_(read_set) {}

  // Appends the frames, outermost first.
  End follow(Address awaitable, std::vector<LiveFrame>& frames);

  // The `gi_iframe` or `gi_frame` of a coroutine or a generator, in whatever state. Null for other objects.
  [[nodiscard]] Address frame_of(Address object);

 private:
  enum class Kind : std::uint8_t { Coroutine, Generator, Wrapper, PythonWrapper, Compiled, Other };
  enum class Phase : std::uint8_t { Created, Suspended, Delegating, Executing, Finished };

  Kind kind_of(Address object);
  Address unwrap(Address object, Kind kind);
  Phase phase_of(Address generator, Address frame);
  [[nodiscard]] bool stands_in_await(const LiveFrame& frame, Kind kind) const;
  Address delegate_of(const LiveFrame& frame);

  const Variables& variables_;
  const Objects& objects_;
  const Layout& layout_;
  ReadSet& read_set_;
  IntegerMap<Kind> kinds_;  // By type.
};

// The frame at `address`, which is on no thread's stack: it belongs to a suspended generator or greenlet.
Read<LiveFrame> read_suspended_frame(const Variables& variables, Address address);

}  // namespace pystack::python
