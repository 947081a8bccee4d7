#pragma once

#include <cstdint>
#include <span>

#include "profile/states.h"
#include "python/inspect/waits.h"
#include "python/runtime/interpreter.h"
#include "target/host.h"

namespace pystack {

// How well a stack could be read. The profile counts each flaw, and the summary shows those counts.
struct Quality {
  python::Quality python = python::Quality::Whole;
  bool lacks_native_frames = false;
  bool lacks_outer_native_frames = false;
  bool has_scanned_native_frame = false;

  bool operator==(const Quality&) const = default;
};

// An asyncio task or a greenlet at one tick.
struct SampledTask {
  Address address = 0;                        // Zero if it runs, and was on no list.
  std::span<const python::LiveFrame> frames;  // Its own, outermost first.
  const python::Wait* wait = nullptr;         // Null if it runs, or if that is not known.
  const SampledTask* awaiter = nullptr;       // The task under which it is shown.
};

// Whose stack a sample is. The pointers are valid until the next tick.
struct Subject {
  enum class Kind : std::uint8_t {
    PythonThread,  // A thread, with its Python frames.
    NativeThread,  // Any thread, with its native frames among the Python ones.
    Task,          // An asyncio task or a greenlet.
  };

  Kind kind = Kind::PythonThread;
  Pid tid = 0;  // Zero if it is not known.

  // Null for a thread that has no `PyThreadState`, and for a task whose thread is not known.
  python::Interpreter* interpreter = nullptr;
  const python::Thread* thread = nullptr;

  bool is_suspended = false;  // A task that its thread is not running.
  const SampledTask* task = nullptr;

  // Whether it holds the GIL or, where there is none, is attached to the interpreter.
  [[nodiscard]] bool runs_python() const {
    return !is_suspended && thread != nullptr && interpreter->runs_python(*thread);
  }
};

// A call in the `CallBook`.
using CallId = std::uint32_t;
constexpr CallId kNoCall = 0;

// What one thread or task was doing at one tick.
struct Sample {
  StackId stack = kEmptyStack;  // Empty if it was lost, or had no frames.
  TagSetId tags = kNoTags;

  // The time that it stands for. Zero for a sample that the profile leaves out, such as that of a sleeping thread under
  // `--mode cpu`: `top` and the stall watch see those all the same.
  Duration weight{};

  Quality quality;
  Subject subject;

  // The rest is set by the readers of tags, if there are any.
  CallId call = kNoCall;  // The innermost of the timed calls that it is in.
  State state = State::Unknown;
  bool is_unchanged = false;           // Its thread has run no Python since the last tick.
  const python::Wait* wait = nullptr;  // In the state `Lock`: which lock, if that is known.
};

// One reading of all the processes.
struct Tick {
  Instant now;

  // It stands for the time from `from` to `until`: its own period, and those that were missed before it.
  Instant from;
  Instant until;

  Duration hole{};  // The time just before `from` in which the sampler could not run, and for which nothing stands.

  [[nodiscard]] Duration weight() const { return until - from; }
};

}  // namespace pystack
