#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "record/process_recorder.h"
#include "target/budget.h"

namespace pystack {

// Samples that have left their recording, so that another thread may work on them.
struct Take {
  Profile profile;
  std::shared_ptr<NativeFrames> unnamed;  // Null unless the profile has stand-ins for native frames.

  // Before the profile is read. It reads debug files, and so may take long.
  void name_native_frames();
};

// The processes of one recording. It attaches to each when Python starts in it, and again after an exec.
class Follower {
 public:
  Follower(ProcessTree& tree, const Clock& clock, const SamplerOptions& options, Profile& profile)
      : tree_(tree), clock_(clock), options_(options), profile_(profile) {}

  // Starts from a running process. Unless its children are followed, it must run Python now.
  Result<void> attach(Pid pid);

  // Starts from a command that was just launched. If it is not Python, its first descendant that is stands in for it.
  void await(Pid pid);

  // Looks for new children, and for Python where it may have started. Cheap if the last call was a moment ago.
  void look_around(Instant now);

  void tick(Instant now);

  // Lets go of the processes that have ended. A tick does that too, but at a low rate the next one is far off. Also
  // notes in the profile what could not be read.
  void notice_endings();

  // At the end of the recording.
  void finish();

  // After that. It lets go of all processes.
  Take take();

  // Empties the profile. However often this is done, memory stays within what the samples between two calls need.
  Take take_and_go_on();

  // With its native frames named, for which the first call reads debug files.
  Profile copy_so_far();

  template <class Visit>
  void for_each_python(Visit visit) const {
    for (const auto& [pid, process] : processes_) {
      if (process.recorder) visit(std::as_const(*process.python));
    }
  }

  [[nodiscard]] bool is_waiting() const { return recorders_ == 0; }

  // Whether the first process has ended, and has left no Python behind.
  [[nodiscard]] bool all_have_ended() const { return is_waiting() && !processes_.contains(root_); }

  // Why no process was ever sampled, or why one could not be. Nothing for a command that was too brief, or that may
  // yet start Python.
  [[nodiscard]] std::optional<Error> failure() const;

 private:
  struct Followed {
    std::unique_ptr<ProcessRecorder> recorder;  // Null while we know of no Python in it.
    PythonProcess* python = nullptr;            // The recorder's.
    std::uint64_t image_stamp = 0;              // When it was last found not to be Python.
    std::optional<Error> refusal;               // Why it could not be read, if it may be Python.
    bool was_sampled = false;
  };

  [[nodiscard]] bool wants_more() const { return options_.subprocesses || is_waiting(); }
  Result<void> try_attach(Pid pid, Followed& process);
  [[nodiscard]] std::unique_ptr<NativeFrames> new_native_frames() const;
  Take take_and_attach_again();
  bool probe(Pid pid, Followed& process);
  void let_go(Pid pid, Followed& process);
  void note_warnings(std::vector<std::string> warnings);
  void note_gaps();
  void find_children(Instant now);
  void notice_other_pythons();
  bool meet_child(Pid child, Pid parent);

  ProcessTree& tree_;
  const Clock& clock_;
  const SamplerOptions& options_;
  Profile& profile_;

  std::unique_ptr<NativeFrames> native_frames_ = new_native_frames();
  std::map<Pid, Followed> processes_;
  std::size_t recorders_ = 0;
  Pid root_ = 0;
  bool launched_ = false;
  Budget starting_{2, Duration(0)};  // In the first moments, while there is nothing to sample.
  Budget following_{12, std::chrono::milliseconds(1)};
  Budget noticing_{100, std::chrono::milliseconds(50)};
  Instant next_full_search_;

  Instant start_ = clock_.now();
  bool saw_python_ = false;
  std::optional<Error> refusal_;  // Of a process that has ended.
  std::size_t ended_unread_ = 0;  // All such processes of this period.
};

}  // namespace pystack
