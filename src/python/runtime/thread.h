#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "python/runtime/idle_tracker.h"
#include "python/stack/frame_chain.h"
#include "python/stack/running_walk.h"
#include "target/mirror.h"

namespace pystack::python {

// The members of a `PyThreadState` that we use.
struct ThreadState {
  Address previous = 0;
  Address next = 0;
  Address interpreter = 0;
  Address frame_slot = 0;  // Where `frame` is kept.
  Address frame = 0;
  Address chunk = 0;
  std::uint64_t id = 0;     // Unique in its interpreter.
  std::uint64_t ident = 0;  // As `threading.get_ident()`.
  Pid native_id = 0;        // As the target sees it; 0 where the state has none.
  bool attached = false;    // It runs Python, or C code that has not let go of the interpreter. Not all states say.
  std::uint64_t context_version = 0;  // Rises when it enters or leaves a `contextvars.Context`, or switches greenlets.
};

enum class Quality : std::uint8_t {
  Whole,
  Unfinished,  // It existed, but may have had more frames on top, which ended before they could be read.
  Broken,      // Its outer frames could not be read.
  Lost,        // Nothing could be read.
};

constexpr const char* kCollectorMarker = "<GC>";

// One thread state of the target, and its stack as last read.
class Thread {
 public:
  Thread(Address address, const Objects& objects, CodeCache& codes, StackTable& stacks);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() = default;

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] Mirror& memory() { return memory_; }
  [[nodiscard]] IdleTracker& idle_tracker() { return idle_tracker_; }
  [[nodiscard]] const ThreadState& state() const { return state_; }
  [[nodiscard]] const FrameChain& chain() const { return chain_; }
  [[nodiscard]] Quality quality() const { return quality_; }
  [[nodiscard]] StackId stack() const { return stack_; }

  // As `Target::thread_id`.
  [[nodiscard]] std::optional<Pid> tid() const { return tid_; }

  // The frame of `chain()` from which the collector was called, or null.
  [[nodiscard]] Address collecting_frame() const { return collecting_frame_; }

  // Takes `state()` from the present copy. False if it cannot be read.
  bool read_state();

  // One sample is `begin`, then `advance` on each new copy until that gives true, then `finish`. `still` says that
  // the thread's Python code cannot have run while the copy was made.
  void begin() { quality_ = Quality::Lost; }
  bool advance(bool still, bool holds_gil);
  void finish(Address collecting_frame);

  // In place of `finish`. A thread that has ended has no stack, and that is no loss.
  void mark_ended();

 private:
  bool advance_still(bool is_followed);
  bool advance_running(bool attached);
  void order_next_copy();

  Address address_;
  StackTable& stacks_;
  Mirror memory_;
  FrameReader reader_;
  FrameChain chain_;
  std::unique_ptr<RunningWalk> walk_;
  ThreadState state_;
  std::optional<Pid> tid_;

  // Copies in a row in which the thread state named one and the same frame, and the walk ended at another.
  Address disputed_frame_ = 0;
  int disputes_ = 0;

  Quality quality_ = Quality::Lost;
  StackId stack_ = kEmptyStack;
  Address collecting_frame_ = 0;
  IdleTracker idle_tracker_;
};

}  // namespace pystack::python
