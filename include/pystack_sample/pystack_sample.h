#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#define PYSTACK_SAMPLE_API [[gnu::visibility("default")]]

// Reads the Python stacks of another process. Source code written against this header keeps working: later releases
// may add enumerators, functions, and members at the end of a struct, and change nothing else.
namespace pystack_sample {

// Names are UTF-8, except that a lone surrogate, which a Python string may hold, has its three-byte form.
struct Frame {
  enum class Kind {
    Python,
    Marker,  // Such as `<GC>`. It has no file and no line.
  };

  Kind kind = Kind::Python;
  std::string function;  // Qualified, where the interpreter keeps such a name.
  std::string file;
  std::optional<int> line;
};

struct Thread {
  std::int64_t id = 0;  // The operating system's, as the caller sees it.
  std::optional<std::string> name;
  std::int64_t interpreter = 0;
  bool running = false;
  bool holds_gil = false;
  std::vector<Frame> frames;  // Outermost first.
  std::string error;          // Why `frames` may not be the whole stack. Empty if it is.
};

// An asyncio task that is not done, or a suspended greenlet.
struct Task {
  std::uint64_t id = 0;  // As Python's `id()`.
  std::string name;
  std::optional<std::int64_t> thread;  // The id of the one that runs its loop.
  bool running = false;
  std::vector<Frame> frames;  // From its coroutine inwards. Those of a running task end in its synchronous calls.
  std::vector<std::uint64_t> awaited_by;
  std::string error;  // Why `frames` may not be the whole stack. Empty if it is.
};

struct RunningTask {
  Task task;
  std::vector<Task> awaiters;  // Those that await it, then those that await them, and so on. Each comes once.
};

// `what()` names the cause and the remedy.
class PYSTACK_SAMPLE_API Error : public std::runtime_error {
 public:
  enum class Kind { NoSuchProcess, NotAllowed, NotPython, UnsupportedPython };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

enum class Pause {
  Never,
  Briefly,  // Stops the threads that run Python for the time of one read, if they can be stopped.
};

// A process that runs CPython. It is never written to. One thread at a time may use an object of this class.
class PYSTACK_SAMPLE_API Process {
 public:
  // Throws Error.
  static Process attach(std::int64_t pid);

  Process(Process&& other) noexcept;
  Process& operator=(Process&& other) noexcept;
  ~Process();

  [[nodiscard]] std::int64_t pid() const;

  // Such as "3.14.8".
  [[nodiscard]] std::string python_version() const;

  // Every thread of every interpreter, oldest first. Throws Error once the process has ended or called exec.
  std::vector<Thread> stacks(Pause pause = Pause::Never);

  // Every task of every thread and interpreter. It throws as `stacks` does.
  std::vector<Task> tasks(Pause pause = Pause::Never);

  // The task that each event loop is running, if any. It throws as `stacks` does.
  std::vector<RunningTask> running_tasks(Pause pause = Pause::Never);

 private:
  struct State;
  explicit Process(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace pystack_sample
