#pragma once

#include <string_view>

// gunicorn's master sends SIGABRT to a synchronous worker whose request outlasts `--timeout`. The worker turns that
// into a `SystemExit`, catches it, and ends with status 0. So only the request's length tells that it was killed.
namespace pystack::worker_timeout {

constexpr std::string_view kFile = "gunicorn/workers/sync.py";
constexpr std::string_view kFunction = "handle_request";

// A float with half of the time-out, in seconds. 0 if there is none.
constexpr std::string_view kHalfVariable = "self.timeout";

}  // namespace pystack::worker_timeout
