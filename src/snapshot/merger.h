#pragma once

#include <span>
#include <vector>

#include "native/threads.h"
#include "python/runtime/thread.h"
#include "snapshot/native_names.h"

namespace pystack {

// One of the three.
struct MergedFrame {
  const python::ChainedFrame* python = nullptr;
  const char* marker = nullptr;
  NativePlace native{};
};

// Interleaves the Python frames of a thread with its native ones.
//
// Each activation of the interpreter's evaluator runs some of the Python frames. From 3.12 those begin with an entry
// frame, which lies in the activation's own part of the C stack. Before that, the activations are counted.
class Merger {
 public:
  explicit Merger(native::CodeMap& code) : code_(code) {}

  // Outermost first, and valid until the next call. `states` are the thread's in each interpreter, in any order. If
  // `thread` is null or not fresh, a marker stands for the native frames.
  std::span<const MergedFrame> merge(const native::Threads::Thread* thread, std::span<const python::Thread*> states);

 private:
  struct Activation {
    Address entry;      // Null if it has none.
    std::size_t begin;  // In `python_`.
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
  Address interpreter_ = 0;  // Where its module begins.
  Address evaluator_ = 0;
  std::optional<Address> cold_evaluator_;  // The part that the compiler has set aside. Looked up on demand.

  std::vector<native::NativeFrame> native_;  // Outermost first.
  std::vector<bool> evaluates_;
  std::vector<std::size_t> evaluators_;
  std::vector<MergedFrame> python_;
  std::vector<Activation> activations_;
  std::size_t next_activation_ = 0;
  std::vector<MergedFrame> merged_;
};

}  // namespace pystack
