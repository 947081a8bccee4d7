#pragma once

#include <map>
#include <optional>
#include <vector>

#include "dump/capture/dump.h"
#include "dump/capture/loop_judge.h"

namespace pystack {

// Looks at a process for a while after its dump, and gives each thread and task its `progress`.
class ProgressWatch {
 public:
  // `process` is null for a program that is not Python. `length` is how long a thread must have stood still.
  // `dump_age` is how old the dump was when the threads' `stuck_for` was taken.
  ProgressWatch(Target& target, KernelView& kernel, PythonProcess* process, Dump& dump, Duration length,
                Duration dump_age);

  // `elapsed` is the time since the first look. Returns whether further looks could tell more.
  bool look(Duration elapsed);

  void finish() &&;

 private:
  struct Watched {
    std::optional<std::uint64_t> run_counter = {};
    bool has_run = false;
    bool is_settled = false;
    bool is_due = false;         // For a sighting in this look.
    bool has_left_line = false;  // At the last sighting it was not on the line that the dump shows.
    LoopJudge judge = {};
    std::uint64_t bytes_moved = 0;  // At the first sighting.

    // The frames that all sightings share, as code objects. Null before the first.
    std::optional<std::vector<python::CodeCache::Pointer>> lasting = {};
  };

  void note_runs(Duration elapsed);
  void sight(python::Interpreter& interpreter, const python::Thread& thread, std::size_t index);
  void look_at_tasks();
  [[nodiscard]] Progress progress_of(const Watched& watched, Pid tid) const;
  [[nodiscard]] bool only_seems_stuck(const Watched& watched, const DumpedThread& thread) const;

  Target& target_;
  KernelView& kernel_;
  PythonProcess* process_;
  Dump& dump_;
  Duration length_;
  std::vector<Watched> threads_;                                  // As `Dump::threads`.
  std::map<std::pair<Pid, std::int64_t>, std::size_t> index_of_;  // By the thread's and the interpreter's id.
  std::map<std::int64_t, std::uint64_t> gil_switches_;            // At the start, by the interpreter's id.
  bool has_ended_ = false;

  // The tasks that matter to a verdict and have not moved so far, by their ids, with a hash of their state.
  IntegerMap<std::optional<std::uint64_t>> still_tasks_;
  std::size_t looks_at_tasks_ = 0;
};

}  // namespace pystack
