#pragma once

#include "base/source_path.h"

namespace pystack {

// Whether it is asyncio's `Handle._run`, through which its loop calls every callback and every step of a task.
inline bool runs_loop_callback(std::string_view function, std::string_view file) {
  return function.ends_with("_run") && is_file(file, "asyncio/events.py");
}

// Whether a frame of this file shows that its thread switches between greenlets.
inline bool switches_greenlets(std::string_view file) {
  return is_in_folder(file, "gevent") || is_in_folder(file, "eventlet");
}

}  // namespace pystack
