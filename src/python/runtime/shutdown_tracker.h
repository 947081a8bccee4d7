#pragma once

#include <optional>

#include "base/integer_map.h"
#include "python/runtime/interpreter.h"

namespace pystack::python {

// Finds the thread that shuts Python down, from the end of the main program on.
//
// CPython's own flags cover only the later part of that time, so the earlier part is inferred:
//
//   the main program returns or raises   <- inferred, if the executable is `python` itself
//   its traceback is printed and freed
//   `Py_FinalizeEx` begins               <- `PyInterpreterState.finalizing`, from 3.12
//   `threading._shutdown` joins threads  <- its frame, and then `threading._main_thread._is_stopped`
//   the `atexit` handlers run
//   modules and objects are freed        <- `_PyRuntimeState._finalizing`
//
// A program that embeds Python may call into it again at any time, so nothing is inferred from its empty stack.
class ShutdownTracker {
 public:
  // `is_standalone` is as in `FoundRuntime`.
  ShutdownTracker(const Objects& objects, bool is_standalone) : objects_(objects), may_infer_(is_standalone) {}

  // The thread of the main interpreter that is shutting down, or null. To be called after each sample of that
  // interpreter. `finalizing` is `_PyRuntimeState._finalizing`.
  Thread* find_thread(const Interpreter& main, Address finalizing);

 private:
  bool has_main_program_ended(const Interpreter& main, const Thread& first);
  bool infer_end(Address interpreter, const ChainedFrame* root);
  bool has_threading_shut_down(Address interpreter, const Thread& first, const ChainedFrame* root);
  [[nodiscard]] bool has_main_bound_a_name(Address interpreter) const;

  const Objects& objects_;
  bool may_infer_;  // False for good once a stack outside the main program is known to prove nothing.
  bool has_seen_main_program_ = false;
  bool has_seen_stdin_program_ = false;
  bool was_finalizing_ = false;  // `Interpreter::is_finalizing` at the last sample.
  bool has_ended_ = false;
  bool has_threading_shut_down_ = false;

  // The objects that decide are read only when the thread's outermost frame changes. These hold the address of that
  // frame's code, or null for an empty stack.
  std::optional<Address> judged_root_;
  IntegerMap<bool> roots_before_threading_;  // Seen while `threading` had not shut down.
};

}  // namespace pystack::python
