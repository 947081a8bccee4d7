#pragma once

#include <optional>
#include <span>

#include "profile/states.h"
#include "python/inspect/waits.h"
#include "python/runtime/interpreter.h"

namespace pystack::python {

// Whether the thread is blocked on a futex inside that interpreter's `_gil_runtime_state`.
bool waits_for_gil(const KernelWait& kernel, const Interpreter& interpreter);

// The state of a thread or a task that neither runs nor waits for the GIL. `wait` is what `Waits` has made of its
// `frames`. For a task, `kernel` is empty.
State state_of_wait(std::span<const LiveFrame> frames, const std::optional<Wait>& wait, const KernelWait& kernel);

// Whether a function on the stack has the arguments of a signal's handler: a number and a frame.
bool is_in_signal_handler(const Variables& variables, std::span<const LiveFrame> frames);

}  // namespace pystack::python
