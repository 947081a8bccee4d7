#pragma once

#include <span>
#include <vector>

#include "native/threads.h"
#include "python/runtime/thread.h"
#include "snapshot/native_names.h"

namespace pystack {

// A Python frame, a marker or, if both of those are null, a native frame.
struct MergedFrame {
  const python::ChainedFrame* python = nullptr;
  const char* marker = nullptr;
  NativePlace native{};
};

// Interleaves the Python frames of a thread with its native ones.
//
// Each call of the evaluator, `_PyEval_EvalFrameDefault`, is an activation, and runs one or more of the Python frames.
// From 3.12 those begin with an entry frame, which lies in that call's own part of the C stack and so shows where they
// belong. Before 3.12, activations are paired with the evaluator's native frames by counting.
class Merger {
 public:
  explicit Merger(native::CodeMap& code) : code_(code) {}

  // Outermost first, and valid until the next call. `states` are the thread's states in each interpreter, in any order.
  // If `thread` is null or its native stack is not fresh, a marker stands for the native frames. `is_exiting` says that
  // this is the `Runtime::exiting_thread`.
  std::span<const MergedFrame> merge(const native::Threads::Thread* thread, std::span<const python::Thread*> states,
                                     bool is_exiting = false);

 private:
  struct Activation {
    Address entry;      // The address of its entry frame. Null before 3.12.
    std::size_t begin;  // The index of its first frame in `python_`.
    std::size_t place;  // How many native frames come before it.
  };

  void find_interpreter();
  [[nodiscard]] bool in_interpreter(const native::NativeFrame& frame) const;
  [[nodiscard]] bool is_evaluator(const native::NativeFrame& frame, bool also_by_shape) const;
  void list_frames_of(const python::Thread& state);
  void list_python_frames(std::span<const python::Thread*> states);
  void place_by_address();
  void place_by_count(bool is_running, bool is_whole);
  [[nodiscard]] Role role_of(std::size_t index, native::LocationId location) const;
  void add_python_frames(std::size_t place);
  void add_native_frame(std::size_t index);

  native::CodeMap& code_;
  bool has_searched_ = false;
  Address interpreter_ = 0;  // The start of the executable or library that holds the evaluator.
  Address evaluator_ = 0;
  std::optional<Address> cold_evaluator_;  // `_PyEval_EvalFrameDefault.cold`. Looked up on demand.

  std::vector<native::NativeFrame> native_;  // Outermost first.
  std::vector<bool> evaluates_;              // For each of `native_`: whether it is known to be the evaluator.
  std::vector<std::size_t> evaluators_;      // Indices in `native_`.
  std::vector<MergedFrame> python_;
  std::vector<Activation> activations_;
  std::size_t next_activation_ = 0;
  std::vector<MergedFrame> merged_;
};

}  // namespace pystack
