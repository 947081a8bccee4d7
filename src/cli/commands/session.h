#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "cli/outputs.h"
#include "cli/text_queue.h"
#include "profile/transform/filter.h"
#include "profile/transform/regroup.h"
#include "record/recorder.h"
#include "snapshot/known_runtimes.h"
#include "sources/source_finder.h"

namespace pystack::cli {

// What `record` and `top` share.
struct SessionOptions {
  Pid pid = 0;
  std::vector<std::string> command;  // A command to launch, used instead of `pid`.
  bool owns_command = false;         // As with py-spy: it ends with the recording, and its exit status is not ours.
  bool captures_output = false;      // Its output is shown only if it fails.
  RecorderOptions recorder;
  Filter filter;
  Grouping grouping;
  std::vector<std::string> tags;  // As given to `--tag`.
  bool no_source = false;
  std::vector<std::string> source_folders;
  std::vector<std::string> outputs;
  std::string format;
};

// One recording of a process that we attach to or launch.
class Session {
 public:
  // `outputs` determines how much detail is recorded.
  Session(SessionOptions options, const Outputs& outputs);

  // Attaches or launches, calls `sample`, and waits for a launched command. Returns the exit status.
  int run(const std::function<Result<void>()>& sample);

  // Must be called last. Waits until `job` is done and our queued messages have been written. After a signal, this
  // process may instead exit here with `status`.
  void end(
      int status, const std::function<void()>& job = [] {});

  [[nodiscard]] platform::Supervisor& supervisor() { return *supervisor_; }
  [[nodiscard]] Recorder& recorder() { return recorder_; }

  // Zero unless `run` has launched one.
  [[nodiscard]] Pid command_pid() const { return command_pid_; }

  // These three may run on another thread while sampling goes on.
  [[nodiscard]] Profile named_and_filtered(TakenProfile taken) const;
  Result<void> write(Profile profile, Outputs& outputs) const;
  [[nodiscard]] SourceFinder sources() const;

 private:
  Result<std::unique_ptr<PythonProcess>> attach(Pid pid, StackTable& stacks);
  Result<void> begin();
  void show_captured_output();
  int finish_command(int our_status);

  QueuedStderr messages_;
  SessionOptions options_;
  std::unique_ptr<ProcessTree> tree_ = platform::process_tree();
  std::unique_ptr<platform::Supervisor> supervisor_ = platform::supervisor();
  KnownRuntimes runtimes_;
  Recorder recorder_;
  Pid command_pid_ = 0;
  File captured_output_;

  mutable std::mutex sources_mutex_;
  SourceFinder sources_;
  bool wants_sources_;
};

}  // namespace pystack::cli
