#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "profile/sources.h"
#include "profile/stack_table.h"
#include "python/code/line_table.h"
#include "python/heap/census.h"
#include "python/objects/repr.h"
#include "python/tasks/task.h"
#include "snapshot/native_names.h"
#include "snapshot/python_process.h"
#include "target/kernel_view.h"

namespace pystack {

struct DumpedFrame {
  FrameKind kind = FrameKind::Python;
  std::string function;
  std::string file;
  python::Position position;
  std::string module = {};  // As in `Function`.
  int first_line = kNoLine;
  bool is_inherited = false;  // Inherited from the parent at a fork; the worker never returns to it.

  bool operator==(const DumpedFrame&) const = default;
};

using Frames = std::vector<DumpedFrame>;  // Outermost first.

// Stands for a value that was replaced while we read it.
constexpr std::string_view kChanging = "<changing>";

// The variables of the Python frames of one stack. They are kept apart from `Frames`, which like stacks share.
struct Locals {
  // Nullopt if the frame moved on before they were read, or a limit was reached.
  using OfFrame = std::optional<std::vector<python::Local>>;

  std::vector<OfFrame> frames;             // One for each frame of the kind `Python`. Empty if none were read.
  std::shared_ptr<const TextStore> store;  // Keeps their texts alive.

  // Null if there are none.
  [[nodiscard]] const std::vector<python::Local>* of(std::size_t python_frame) const {
    return python_frame < frames.size() && frames[python_frame] ? &*frames[python_frame] : nullptr;
  }
};

// As a wait's `owner`: a thread that has ended. No `pthread_t` has this value.
constexpr std::uint64_t kEndedThread = 1;

struct DumpedWait {
  WaitKind kind = WaitKind::Other;
  std::string what;  // Continues the word "waits ": "for a lock", "in recv on TCP socket to 10.0.0.7:5432".
  Address object = 0;
  std::uint64_t owner = 0;  // As in `python::Wait`.
  bool is_timed = false;
  bool is_polling = false;  // In select, poll or epoll_wait, like an idle event loop.
  bool is_uninterruptible = false;

  // For a job that no worker has begun: the executor's queue, which each of its workers holds. Any of them may run it.
  Address pool = 0;

  KernelWait kernel = {};                         // For a task, only the descriptor or the child that its stack names.
  Pid child = 0;                                  // As in `python::Wait`.
  std::optional<std::uint64_t> run_counter = {};  // For a futex: as it was before the thread's stack was read.

  // These two are set by `investigate`.
  Peers peers = {};
  bool outlives_child = false;  // The child has ended, and another process keeps its pipe open.

  // What its holders have among their `holds`.
  [[nodiscard]] Address held_object() const { return pool != 0 ? pool : object; }
};

// What a thread or a task did while we looked. The four in the middle are loops: the thread runs, and keeps coming
// back to the same variables.
enum class Progress : std::uint8_t {
  Unknown,
  None,
  Spinning,  // It hardly sleeps.
  Retrying,  // It keeps handling an exception.
  Polling,   // It mostly sleeps, in a loop that tests a condition.
  Beating,   // The same without a condition, as a heartbeat does.
  Moving,
};

constexpr bool sleeps_in_loop(Progress progress) {
  return progress == Progress::Polling || progress == Progress::Beating;
}
constexpr bool is_stalled(Progress progress) { return progress != Progress::Unknown && progress != Progress::Moving; }

// What threads and tasks have in common.
struct Activity {
  std::shared_ptr<const Frames> frames;  // Never null. Equal stacks often share one object.
  std::string error;                     // Empty if the stack was read completely.
  bool running = false;
  std::optional<DumpedWait> wait = {};
  std::vector<Address> holds = {};
  Locals locals = {};
  std::vector<std::pair<std::string_view, std::string>> requests = {};  // As tags: `route`, `job` and `test`.
  bool is_idle = false;                                                 // It waits for work.
  Progress progress = Progress::Unknown;
  bool was_proved_hung = false;  // A saved dump says that it never wakes.
};

struct DumpedThread : Activity {
  Pid tid = 0;
  std::optional<std::string> name;
  std::int64_t interpreter = 0;
  bool holds_gil = false;
  std::uint64_t ident = 0;
  bool has_ended = false;                  // A main thread may end before the others, and leave its frames behind.
  std::optional<Duration> stuck_for = {};  // Since it last ran.

  // The locks of `multiprocessing` that it holds: the addresses of their `sem_t`, which `investigate` replaces as in
  // `KernelView::semaphore_at`.
  std::vector<std::uint64_t> shared_locks = {};
};

struct DumpedTask : Activity {
  Address id = 0;
  std::string name;
  bool is_greenlet = false;
  bool has_deadline = false;  // A timeout will cancel it.
  std::int64_t interpreter = 0;
  std::optional<std::uint32_t> thread;  // An index in `Dump::threads`.
  std::vector<python::Awaiter> awaiters;
};

// What every thread and task of a process is doing.
struct Dump {
  Pid pid = 0;
  std::string command_line;
  std::string python;  // Empty for another program, whose threads have no frames.
  bool free_threaded = false;
  std::vector<DumpedThread> threads;
  std::vector<std::string> warnings;
  std::vector<DumpedTask> tasks = {};
  std::optional<FatalSignal> signal = {};
  Sources sources = {};
  StopReason stop_reason = StopReason::None;  // Set only if every thread is stopped for this reason.
  bool has_locals = false;                    // They were asked for.
  std::vector<Pid> unread_pythons = {};       // Python descendants that were not dumped. There may be more.
  std::string host = {};
  std::string time = {};                   // In UTC, as "2027-01-04T03:12:09Z".
  std::optional<std::uint64_t> rank = {};  // In a distributed job.
  Pid parent = 0;
  bool is_fork = false;
  std::optional<python::Census> heap = {};
  bool is_related = false;  // It was not asked for: a wait led to it.

  // False only if no handler of a signal, and no thread but those above, can end a wait in it.
  bool may_wake_itself = true;
  bool has_other_threads = true;  // Than those above. True if that is not known.
};

struct DumpRequest {
  bool pause = false;
  bool tasks = true;
  bool greenlets = true;  // List greenlets as tasks. Finding them takes time in proportion to the heap.
  bool waits = true;
  bool locals = false;
  // For an output that only summarizes the locals of like tasks: says which frames of a stack it hides. Their locals
  // are then not read, and those of many like tasks only for as long as `kTimeForLikeTasks`.
  std::vector<bool> (*hidden_in_summary)(const Frames& frames) = nullptr;
  Secrets secrets = Secrets::Masked;
  std::optional<NativeOptions> native = {};
  // Dumps that are taken one after another may share this, so that each program file is read once. May be null.
  std::shared_ptr<native::Catalog> catalog = {};
};

Result<Dump> take_dump(PythonProcess& process, const DumpRequest& request);

// Sets `Dump::heap`, and adds a warning for what that lacks. It takes up to `python::kTimeForCensus`.
void add_heap(PythonProcess& process, Dump& dump);

}  // namespace pystack
