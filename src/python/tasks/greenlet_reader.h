#pragma once

#include <optional>
#include <vector>

#include "python/inspect/variables.h"
#include "python/tasks/word_batch.h"

namespace pystack::python {

// What was last read at an address where a `PyGreenlet` has been seen.
struct Greenlet {
  enum class State : std::uint8_t {
    Unread,     // Not read yet, or it changed during each attempt.
    Freed,      // No greenlet is there now. A new one may take the address.
    NoFrames,   // It runs, has not started or has finished.
    Suspended,  // `frames` is its whole stack.
    Broken,     // It is suspended, but its outer frames could not be read.
  };

  Address address = 0;
  State state = State::Unread;
  Address hub = 0;                // gevent's hub, if it is this greenlet or its parent.
  std::vector<LiveFrame> frames;  // Outermost first.

  // The words from which `state` and `frames` follow. While they keep their values, there is nothing to read again.
  std::vector<SeenWord> words;
  std::size_t top_frame_word = 0;  // The index in `words` of `_top_frame`, where it has frames.

  // How many more copies than usual have to confirm its next read. It is raised when the greenlet is caught moving.
  int extra_checks = 0;
};

// Reads single greenlets of greenlet 3. `PyGreenlet.pimpl` points to a C++ object of the class `greenlet::Greenlet`,
// whose `python_state._top_frame` is a `PyFrameObject` while the greenlet is suspended, and null otherwise.
class GreenletReader {
 public:
  explicit GreenletReader(const Variables& variables) : variables_(variables), objects_(variables.objects()) {}

  // Also notes the object if it is a hub of gevent.
  bool is_greenlet(Address object);

  // A type can be freed, and another can take its address.
  void forget_types() { kinds_.clear(); }

  // The result may be torn, until a later read has found the same `words`.
  void read(Greenlet& greenlet);

  // To be called once that later read has confirmed the greenlet.
  void learn_from(const Greenlet& greenlet);

  // As `threading.get_ident()`. It is known only under gevent, and is 0 otherwise.
  [[nodiscard]] std::uint64_t thread_ident(const Greenlet& greenlet) const;

 private:
  enum class Kind : std::uint8_t { Other, Greenlet, Hub };

  Kind kind_of(Address type);
  Address read_word(Greenlet& greenlet, Address address) const;
  Address read_top_frame(Greenlet& greenlet, Address pimpl) const;
  bool read_frames(Greenlet& greenlet, Address top) const;
  [[nodiscard]] Address parent_hub(Address pimpl) const;

  const Variables& variables_;
  const Objects& objects_;
  IntegerMap<Kind> kinds_;                   // By type.
  IntegerMap<std::uint64_t> hubs_;           // The `thread_ident` of each.
  std::optional<Address> top_frame_offset_;  // In `greenlet::Greenlet`.
};

}  // namespace pystack::python
