#pragma once

#include <map>
#include <optional>
#include <set>

#include "profile/recording.h"
#include "target/budget.h"
#include "target/host.h"

namespace pystack {

// Decides which processes a recording samples. It attaches to each when Python starts in it, and again after an exec.
class Follower {
 public:
  // Whoever samples the processes.
  class Owner {
   public:
    // Fails if the process runs no Python that we can read. The target lives until `detach`. The process `is_new` if we
    // saw it start, and have watched it since.
    virtual Result<const Target*> attach(Pid pid, bool is_new) = 0;

    // Returns whether the process has had a sample.
    virtual bool detach(Pid pid) = 0;

   protected:
    ~Owner() = default;
  };

  // What it could not read is noted in `recording`.
  Follower(ProcessTree& tree, const Clock& clock, bool subprocesses, Owner& owner, Recording& recording)
      : tree_(tree), clock_(clock), subprocesses_(subprocesses), owner_(owner), recording_(recording) {
    if (subprocesses) tree.prepare_to_watch();
  }

  // That process is neither followed nor reported as left out.
  void overlook(Pid pid) { overlooked_ = pid; }

  // Starts from a running process. Unless its children are followed, it must run Python now.
  Result<void> follow_running(Pid pid);

  // Starts from a command that was just launched. If it is not Python, its first descendant that is stands in for it.
  void follow_launched(Pid pid);

  // Looks for new children, and for Python where it may have started. Cheap if the last call was a moment ago.
  void look_for_pythons(Instant now);

  // Detaches from a process that could not be read. The next look tells whether it has ended, has become another
  // program, or is closed to us.
  void let_go(Pid pid);

  // Lets go of the processes that have ended. A tick finds those too, but at a low rate the next one is far off.
  void notice_endings();

  // At the end of the recording: accounts for the children that have come and gone since the last look.
  void take_last_look();

  // Brings the recording's account of unread processes, and its warnings, up to date.
  void note_gaps();

  // After the recording was emptied: the processes that ended unread are not part of the next period.
  void begin_period() { ended_unread_ = ended_unseen_ = 0; }

  [[nodiscard]] bool is_waiting() const { return attached_ == 0; }

  // Whether the first process has ended, and has left no Python behind.
  [[nodiscard]] bool all_have_ended() const { return is_waiting() && !processes_.contains(root_); }

  // Why no process was ever sampled, or why one could not be. Nothing for a command that was too brief, or that may
  // yet start Python.
  [[nodiscard]] std::optional<Error> failure() const;

 private:
  static constexpr Duration kListingPeriod = std::chrono::microseconds(500);

  struct Followed {
    const Target* target = nullptr;     // Null while we know of no Python in it.
    std::uint64_t image_signature = 0;  // When it was last found not to be Python.
    std::optional<Error> refusal{};     // Why it could not be read, if it may be Python.
    bool is_new = false;                // As in `Owner::attach`.
    bool is_unseen = false;  // It started during the recording, and is neither sampled nor known not to be Python.
  };

  [[nodiscard]] bool wants_more() const { return subprocesses_ || is_waiting(); }
  Result<void> try_attach(Pid pid, Followed& process);
  bool probe(Pid pid, Followed& process);
  void note_ending(Pid pid, const Followed& process);
  void note_warnings(std::vector<std::string> warnings);
  bool search_all();
  void find_children(Instant now);
  void attach_forks();
  void notice_other_pythons();
  bool meet_child(Pid child, Pid parent);

  ProcessTree& tree_;
  const Clock& clock_;
  bool subprocesses_;
  Owner& owner_;
  Recording& recording_;

  std::map<Pid, Followed> processes_;
  std::size_t attached_ = 0;
  Pid root_ = 0;
  Pid overlooked_ = 0;
  bool launched_ = false;
  bool has_listed_children_ = false;
  bool has_missed_births_ = false;
  Budget starting_{2, Duration(0)};  // In the first moments, while there is nothing to sample.
  Budget listing_{12, kListingPeriod};
  Budget probing_{12, std::chrono::milliseconds(1)};
  Budget noticing_{100, std::chrono::milliseconds(50)};  // For children that are not followed, and only reported.
  Instant next_full_search_;
  Instant next_listing_;
  Instant forking_until_;
  std::vector<Pid> forks_;  // Of processes that we sample, and just found.

  // A process that has ended may be found again, as a zombie or in a late report, and must not count twice. These are
  // the ones since the last full search, and those of the period before it.
  std::set<Pid> just_ended_;
  std::set<Pid> ended_earlier_;

  Instant start_ = clock_.now();
  bool saw_python_ = false;
  std::optional<Error> refusal_;  // Of a process that has ended.
  std::size_t ended_unread_ = 0;  // All such processes of this period.
  std::size_t ended_unseen_ = 0;  // Those of this period that ended while `is_unseen`.
};

}  // namespace pystack
