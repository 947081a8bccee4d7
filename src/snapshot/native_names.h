#pragma once

#include <cstdint>
#include <vector>

#include "native/catalog.h"

namespace pystack {

// What a native frame is to Python, as far as its place in the stack tells.
enum class Role : std::uint8_t {
  Other,           // Code of any other library or JIT.
  Evaluator,       // `_PyEval_EvalFrameDefault`, which runs the Python frames that follow.
  CallsPython,     // A function of CPython with Python frames above it.
  Interpreter,     // A function of CPython above the innermost Python frame.
  Stub,            // A trampoline of `-X perf`, which only shows perf a Python function's name.
  CompiledPython,  // Code from CPython's own JIT.
};

struct NativePlace {
  native::LocationId location = 0;
  Role role = Role::Other;
};

// When a running thread is paused for its native frames.
enum class Pausing : std::uint8_t {
  Never,
  IfHarmless,  // Only on a system where a pause cuts no call short. Linux samples the thread instead.
  Always,
};

struct NativeOptions {
  bool shows_plumbing = false;  // Keep the evaluator, and the functions of CPython that only pass a call on.
  Pausing pausing = Pausing::IfHarmless;
  native::FetchDebugFile fetch_debug_file;
};

// The frames to show for that place: its function and those inlined there, less the interpreter's plumbing.
std::vector<native::NamedFrame> name_frames(native::Catalog& catalog, NativePlace place, bool shows_plumbing);

}  // namespace pystack
