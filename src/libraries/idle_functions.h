#pragma once

#include <string_view>

namespace pystack {

// Whether this is a library's function that waits for work: an event loop, a pool's worker between two jobs, or a
// master that watches its workers. A thread is idle if it is blocked in such a function, or in what that calls to wait.
// `name` is without its class.
bool waits_for_work_in(std::string_view file, std::string_view name);

// Whether frames of this file can lie between such a function and the call that blocks.
bool serves_idle_functions(std::string_view file);

// Whether this is a server's function that calls the program for one request, whatever framework that uses.
bool serves_request_in(std::string_view file, std::string_view name);

// Whether a thread that blocks in this file waits for the other ranks of a distributed job.
bool waits_for_ranks_in(std::string_view file);

}  // namespace pystack
