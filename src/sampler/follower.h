#pragma once

#include <map>
#include <memory>
#include <optional>

#include "sampler/budget.h"
#include "sampler/process_recorder.h"

namespace pystack {

// The processes of one recording. It attaches to each when Python starts in it, and again after an exec.
class Follower {
 public:
  Follower(const ProcessTree& tree, const Clock& clock, const SamplerOptions& options, Profile& profile)
      : tree_(tree), clock_(clock), options_(options), profile_(profile) {}

  // Starts from a process that runs Python now.
  Result<void> attach(Pid pid);

  // Starts from a command that was just launched. If it is not Python, its first descendant that is stands in for it.
  void await(Pid pid);

  // Looks for Python where it may have started since the last call. Cheap if that was a moment ago.
  void look_around(Instant now);

  void tick(Instant now);

  // Lets go of the processes that have ended. A tick does that too, but at a low rate the next one is far off.
  void notice_endings();

  [[nodiscard]] bool is_waiting() const { return recorders_ == 0; }
  [[nodiscard]] bool all_have_ended() const { return processes_.empty(); }

  // Why no process was ever sampled, or why sampling could not go on. Nothing for a command that was too brief.
  [[nodiscard]] std::optional<Error> failure() const;

 private:
  struct Followed {
    std::unique_ptr<ProcessRecorder> recorder;  // Null while we know of no Python in it.
    std::uint64_t image_stamp = 0;              // When it was last found not to be Python.
  };

  [[nodiscard]] bool wants_more() const { return is_waiting(); }
  Result<void> try_attach(Pid pid, Followed& process);
  bool probe(Pid pid, Followed& process);
  void let_go(Pid pid, Followed& process);
  void find_children(Instant now);

  const ProcessTree& tree_;
  const Clock& clock_;
  const SamplerOptions& options_;
  Profile& profile_;

  std::map<Pid, Followed> processes_;
  std::size_t recorders_ = 0;
  bool follows_children_ = false;
  Budget budget_{std::chrono::milliseconds(1)};
  std::uint64_t birth_stamp_ = 0;
  Instant next_full_search_;

  Instant start_ = clock_.now();
  bool saw_python_ = false;
  bool sampled_python_ = false;
  std::optional<Error> refusal_;
};

}  // namespace pystack
