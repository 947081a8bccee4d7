#pragma once

#include <cstdint>

#include "python/stack/frame_chain.h"

namespace pystack::python {

// How much of a stack was read.
enum class Quality : std::uint8_t {
  Whole,
  LacksLine,   // All its calls are known, but a frame had moved on before its instruction could be read.
  Unfinished,  // The stack did exist, but may have had more frames on top, which ended before they could be read.
  Broken,      // The outer frames could not be read.
  Lost,        // Nothing could be read.
};

// Finds the stack of a thread that runs while it is copied. A copy takes microseconds, and a call may take 20 ns, so no
// two ranges of it show the same instant.
class RunningWalk {
 public:
  RunningWalk() = default;
  RunningWalk(const RunningWalk&) = delete;
  RunningWalk& operator=(const RunningWalk&) = delete;
  virtual ~RunningWalk() = default;

  // What the `PyThreadState` in the present copy says.
  struct Start {
    Address frame_slot = 0;  // The address of `current_frame`.
    Address current_frame = 0;
    Address newest_chunk = 0;
    bool is_attached = false;  // The thread holds the GIL, or needs none.
  };

  struct Outcome {
    Quality quality = Quality::Lost;  // Of the chain as it now stands.
    bool is_final = false;            // Otherwise another copy may give more.
    bool is_unsuited = false;         // The walk keeps misjudging this stack, so `current_frame` should be followed.
  };

  // Brings the chain up to date from the present copy. The calls until `reset` belong to one sample.
  virtual Outcome advance(const Start& start) = 0;

  virtual void reset() = 0;

  // Says that the chain was found without the walk, because the thread stood still.
  virtual void note_still() {}

  // For the next copy. `state` is the address of the `PyThreadState`.
  [[nodiscard]] virtual Mirror::Order order(Address state, Address frame_slot) const = 0;

  // Called before the thread's memory is added to a batch. The walk may add more, or read ahead of it.
  virtual void add_to_batch(Batch& /*batch*/) {}
};

}  // namespace pystack::python
