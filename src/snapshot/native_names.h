#pragma once

#include <cstdint>
#include <vector>

#include "native/catalog.h"

namespace pystack {

// What a native frame is to Python, as far as its place in the stack tells.
enum class Role : std::uint8_t {
  Other,           // Code of any other library or JIT.
  Evaluator,       // It runs the Python frames that follow.
  CallsPython,     // The interpreter's, and Python frames follow.
  Interpreter,     // The interpreter's, above the last Python frame.
  Stub,            // The interpreter has made it to show perf a Python function's name.
  CompiledPython,  // The interpreter's JIT has made it.
};

struct NativePlace {
  native::LocationId location = 0;
  Role role = Role::Other;
};

struct NativeOptions {
  bool shows_plumbing = false;
  bool may_pause = true;  // If not, only threads that are blocked have native frames.
  native::FetchDebugFile fetch_debug_file;
};

// The frames to show for that place: its function and those inlined there, less the interpreter's plumbing.
std::vector<native::NamedFrame> name_frames(native::Catalog& catalog, NativePlace place, bool shows_plumbing);

}  // namespace pystack
