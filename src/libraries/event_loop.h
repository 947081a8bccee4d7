#pragma once

#include "base/source_path.h"

namespace pystack {

// Whether it is asyncio's `Handle._run`, through which its loop calls every callback and every step of a task.
inline bool runs_loop_callback(std::string_view function, std::string_view file) {
  return function.ends_with("_run") && is_file(file, "asyncio/events.py");
}

}  // namespace pystack
