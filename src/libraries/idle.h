#pragma once

#include <cstdint>
#include <string_view>

// Recognizes from a Python stack that its thread is blocked. A sample does not say whether its thread was running, so
// this goes by the functions of the standard library that block in C, and are the innermost Python frame meanwhile.
namespace pystack {

// A function by its name, with or without its class, and by the path of its file.
struct NamedFunction {
  std::string_view name;
  std::string_view file;
};

enum class Blocking : std::uint8_t {
  None,   // The function is not known to block.
  Join,   // Waits for another thread of its process to end.
  Other,  // Waits for something else: a condition, a socket, a pipe or a child process.
};

// What a thread is doing while this function is its innermost Python frame.
Blocking blocking_in(NamedFunction innermost);

// Whether this is the call with which a worker process of a pool waits for its next job.
bool fetches_pool_job(NamedFunction caller, NamedFunction callee);

// Whether a line of source does nothing but sleep: `time.sleep(1)`, `sleep(delay)` or `signal.pause()`, possibly as
// the body of `while True:`. These are C functions, so no frame shows them. A call among the arguments might be what
// takes the time, so a line with one does not count.
bool only_sleeps(std::string_view line);

}  // namespace pystack
