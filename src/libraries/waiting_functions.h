#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace pystack {

enum class WaitKind : std::uint8_t {
  Gil,
  Lock,
  Semaphore,
  Event,
  Condition,
  Barrier,
  Queue,
  Future,
  Join,
  Task,
  Sleep,
  Child,
  Io,
  Other,
};

// A Python function of a library in which a thread, a task or a greenlet waits.
struct WaitingFunction {
  std::string_view file;  // The end of its `co_filename`.
  std::string_view name;  // Without its class.
  std::string_view type;  // The class of `self`, which is then the object waited for. Empty if any will do.
  WaitKind kind;
  std::string_view what;  // Completes "waits for ". For `Io`, it is the name of the operation.

  // A variable, or an attribute of one. It holds the pid for `Child`, the socket or its descriptor for `Io`, and
  // otherwise the `ident` of the thread that is waited for.
  std::string_view number = {};
};

constexpr std::string_view kJobOfProcessPool = "a job of a multiprocessing.Pool";

std::span<const WaitingFunction> waiting_functions();

// Whether frames of this file can lie between a waiting function and the call that blocks.
bool implements_waits(std::string_view file);

}  // namespace pystack
