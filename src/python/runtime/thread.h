#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "python/runtime/idle_tracker.h"
#include "python/stack/frame_chain.h"
#include "python/stack/running_walk.h"
#include "target/mirror.h"

namespace pystack::python {

// The members of a `PyThreadState` that we use. `Layout::thread` has CPython's names for them.
struct ThreadState {
  Address previous = 0;
  Address next = 0;
  Address interpreter = 0;
  Address frame_slot = 0;  // The address of `current_frame`, which in 3.11 and 3.12 is on the C stack.
  Address frame = 0;
  Address chunk = 0;
  std::uint64_t id = 0;     // Unique in its interpreter, whose first thread state has 1.
  std::uint64_t ident = 0;  // As `threading.get_ident()`.
  Pid native_id = 0;        // As the target sees it. 0 before 3.11.
  bool attached = false;    // From 3.13: the thread runs Python, or C code that has not released the interpreter.
  bool suspended = false;   // In free-threaded builds: another thread has stopped the world.
  std::uint64_t context_version = 0;  // Rises when the thread enters or leaves a `Context`, or switches greenlets.
};

inline constexpr const char* kCollectorMarker = "<GC>";
inline constexpr const char* kShutdownMarker = "<shutdown>";

// One `PyThreadState` of the target, and its stack as last read.
class Thread {
 public:
  Thread(Address address, const Objects& objects, CodeCache& codes, StackTable& stacks);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() = default;

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] IdleTracker& idle_tracker() { return idle_tracker_; }
  [[nodiscard]] const ThreadState& state() const { return state_; }
  [[nodiscard]] const FrameChain& chain() const { return chain_; }
  [[nodiscard]] Quality quality() const { return quality_; }

  // The interned stack, with the markers `<shutdown>` and `<GC>` where they apply, and without those two.
  [[nodiscard]] StackId stack() const { return stack_; }
  [[nodiscard]] StackId unmarked_stack() const { return unmarked_stack_; }

  // As `Target::thread_id`.
  [[nodiscard]] std::optional<Pid> tid() const { return tid_; }

  // Whether this sample finds the thread inside a garbage collection, its finalizers and callbacks included.
  [[nodiscard]] bool is_collecting() const { return collector_depth_.has_value(); }

  // Whether the main program has ended, and this is the thread that shuts Python down.
  [[nodiscard]] bool is_shutting_down() const { return is_shutting_down_; }

  // Calls `on_frame(const ChainedFrame&)` for each link of `chain()`, shown or not, and `on_marker(const char*)` for
  // each marker at its place among them, outermost first. It is not for a stack that is `Lost`.
  template <class OnFrame, class OnMarker>
  void visit_stack(OnFrame on_frame, OnMarker on_marker) const {
    if (is_shutting_down_) on_marker(kShutdownMarker);
    if (chain_.marker() != nullptr) on_marker(chain_.marker());
    for (std::size_t depth = 0; depth <= chain_.size(); ++depth) {
      if (depth == collector_depth_) on_marker(kCollectorMarker);
      if (depth < chain_.size()) on_frame(chain_.frames()[depth]);
    }
  }

  // Inserts `<GC>`, if the thread is collecting, into a stack that ends with the same frames as this thread's: that of
  // the task or greenlet which it runs.
  [[nodiscard]] StackId mark_collector_in(StackId stack) const;

  // Counts the copies of the thread's memory. While it stays the same, the thread has run no Python.
  [[nodiscard]] std::uint64_t copies() const { return copies_; }

  // The present copy of its memory, which is of the same instant as its stack. What it lacks is read when it is viewed,
  // and is part of the next copies.
  [[nodiscard]] Mirror& copy() const { return reader_.memory(); }
  [[nodiscard]] Address copied_word(Address address) const { return get_word(copy(), address).value_or(0); }

  // Has the batch copy what the thread's last walks needed.
  void add_to_batch(Batch& batch);

  // Takes `state()` from the present copy of the thread's memory. False if it cannot be read.
  bool read_state();

  // Reading a stack is `begin`, then `advance` on each new copy until that returns true, then `finish`. `still` says
  // that the thread's Python code cannot have run while the copy was made.
  void begin() { quality_ = Quality::Lost; }
  bool advance(bool still, bool holds_gil);
  void finish();

  // In place of `finish`. A thread that has ended has an empty stack, which does not count as lost.
  void mark_ended();

  // These two also apply to a stack that was not read again. `depth` is the number of links of `chain()` that are under
  // the collector. Reading the stack again takes the collector's marker away, and keeps that of the shutdown.
  void set_collector_depth(std::optional<std::size_t> depth);
  void set_shutting_down(bool is_shutting_down);

 private:
  bool advance_still(bool is_followed);
  bool advance_running(bool attached);
  void apply_markers();
  [[nodiscard]] StackId push_marker(StackId stack, const char* marker) const;

  Address address_;
  std::size_t state_size_;
  StackTable& stacks_;
  Mirror memory_;
  FrameReader reader_;
  FrameChain chain_;
  std::unique_ptr<RunningWalk> walk_;
  ThreadState state_;
  std::optional<Pid> tid_;
  std::uint64_t copies_ = 0;

  Quality quality_ = Quality::Lost;
  StackId unmarked_stack_ = kEmptyStack;
  StackId stack_ = kEmptyStack;
  std::optional<std::size_t> collector_depth_;
  bool is_shutting_down_ = false;
  IdleTracker idle_tracker_;
};

}  // namespace pystack::python
