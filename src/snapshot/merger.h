#pragma once

#include <span>
#include <vector>

#include "native/threads.h"
#include "python/runtime/thread.h"
#include "snapshot/interpreter_code.h"
#include "snapshot/native_names.h"

namespace pystack {

// What a marker says about the native frames. The profile counts each kind.
enum class NativeFlaw : std::uint8_t { None, Missing, Broken, Scanned };

// A Python frame, a marker or, if both of those are null, a native frame.
struct MergedFrame {
  const python::ChainedFrame* python = nullptr;
  const char* marker = nullptr;
  NativePlace native{};
  NativeFlaw flaw = NativeFlaw::None;

  static constexpr MergedFrame missing(const char* marker) { return {nullptr, marker, {}, NativeFlaw::Missing}; }
};

// The native frames of a stack, with their markers, cut where the Python frames belong. Segment 0 leads from the
// thread's start to the first activation, and the last segment is what the innermost activation has called.
class Segments {
 public:
  [[nodiscard]] std::size_t size() const { return ends_.size(); }
  [[nodiscard]] std::span<const MergedFrame> operator[](std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends_[index - 1];
    return std::span(frames_).subspan(begin, ends_[index] - begin);
  }
  [[nodiscard]] std::span<const MergedFrame> last() const { return (*this)[size() - 1]; }

  bool is_whole = false;            // Each activation has found its place, and no other sample would reach further out.
  bool leaves_interpreter = false;  // The last segment has code other than CPython's.
  bool calls_library = false;       // Some of that is not a JIT's.

 private:
  friend class Merger;

  std::vector<MergedFrame> frames_;
  std::vector<std::size_t> ends_;
};

// Interleaves the Python frames of a thread with its native ones.
//
// Each call of the evaluator, `_PyEval_EvalFrameDefault`, is an activation, and runs one or more of the Python frames.
// From 3.12 those begin with an entry frame, which lies in that call's own part of the C stack and so shows where they
// belong. Before 3.12, activations are paired with the evaluator's native frames by counting.
class Merger {
 public:
  struct Activation {
    Address entry;      // The address of its entry frame. Null before 3.12.
    std::size_t begin;  // The index of its first frame in `python_`.

    // Its outermost and its innermost frame. Null if it has only a marker.
    const python::ChainedFrame* first = nullptr;
    const python::ChainedFrame* last = nullptr;
  };

  // With `hides_instructions`, a running thread's stack does not end in `InterpreterCode::instruction_work`.
  explicit Merger(native::CodeMap& code, bool hides_instructions = false)
      : code_(code), interpreter_(code), hides_instructions_(hides_instructions) {}

  // Outermost first, and valid until the next call. `states` are the thread's states in each interpreter, in any order.
  // If `thread` is null or its native stack is not fresh, a marker stands for the native frames. `is_exiting` says that
  // this is the `Runtime::exiting_thread`.
  std::span<const MergedFrame> merge(const native::Threads::Thread* thread, std::span<const python::Thread*> states,
                                     bool is_exiting = false);

  // The steps of `merge`, for a caller whose native frames are not of the same instant as the Python ones. The first
  // chooses the Python frames for the others.
  std::span<const Activation> list_python_frames(std::span<const python::Thread*> states, bool is_exiting);
  const Segments& place(const native::NativeStack& stack, bool is_running);
  std::span<const MergedFrame> interleave(std::span<const std::span<const MergedFrame>> segments);
  std::span<const MergedFrame> with_marker(const char* marker);

  // Two steps in place of `place`, which need no Python frames. The first returns the evaluator's frames, outermost
  // first. The second cuts the stack after each of them. `innermost` is the instruction at which the last one stands,
  // if that is known.
  std::span<const native::NativeFrame* const> find_evaluators(const native::NativeStack& stack);
  const Segments& cut(std::optional<Instruction> innermost);

  // Whether that one of `find_evaluators` has entered code from CPython's JIT.
  bool runs_jit(std::size_t evaluator);

 private:
  void list_frames_of(const python::Thread& state);
  void take(const native::NativeStack& stack);
  void list_evaluators(bool also_by_shape);
  void place_by_address();
  void place_by_count(bool is_running);
  [[nodiscard]] Role role_of(std::size_t index, native::LocationId location) const;
  void add_native_frame(std::size_t index);

  native::CodeMap& code_;
  InterpreterCode interpreter_;
  bool hides_instructions_;

  std::vector<MergedFrame> roots_;  // The markers that come before all frames.
  std::vector<MergedFrame> python_;
  std::vector<Activation> activations_;
  bool is_collecting_ = false;

  std::vector<native::NativeFrame> native_;  // Outermost first.
  native::Stop stop_ = native::Stop::Outermost;
  std::vector<bool> evaluates_;          // For each of `native_`: whether it is known to be the evaluator.
  std::vector<std::size_t> evaluators_;  // Indices in `native_`.
  std::vector<const native::NativeFrame*> evaluator_frames_;
  std::vector<std::size_t> places_;  // For each activation, how many native frames come before it.

  Segments segments_;
  std::vector<std::span<const MergedFrame>> spans_;
  std::vector<MergedFrame> merged_;
};

}  // namespace pystack
