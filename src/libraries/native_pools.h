#pragma once

#include <string_view>

// What we know of the native libraries in which threads without Python wait. A module is named without its folder.
namespace pystack {

// Whether this function of the C library waits for a condition, a semaphore, an event or the time. Locks do not count.
bool waits_for_work(std::string_view function);

// Whether this is a pool's loop that polls for work before it sleeps.
bool spins_for_work(std::string_view function);

// A thread that is in such a module, and in no code that it calls, waits for work or for the other threads.
bool is_openmp_runtime(std::string_view module);

// The C library and its parts, on each system.
bool is_c_library(std::string_view module);

}  // namespace pystack
