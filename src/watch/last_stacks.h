#pragma once

#include <span>
#include <vector>

#include "dump/capture/dump.h"
#include "profile/transform/stack_copier.h"
#include "record/call_book.h"

namespace pystack::watch {

// What the threads of one process were last doing, for the case that it dies.
class LastStacks {
 public:
  struct Sighting {
    StackId stack = kEmptyStack;
    TagSetId tags = kNoTags;
    State state = State::Unknown;
    Instant since = {};  // From then on it has had this stack and this state.
    Instant last = {};
    std::optional<Instant> request_start = {};
    std::vector<TagId> requests = {};
    std::optional<Duration> timeout = {};  // Its server's, or zero. It is read once the sighting has grown old.

    [[nodiscard]] Duration age() const { return last - request_start.value_or(since); }
  };

  struct Thread {
    Pid tid = 0;
    Sighting now = {};  // It stays as it was once the thread is shutting Python down.

    // The end of its last request that took long. A server's handler for time-outs unwinds the stack before it exits.
    std::optional<Sighting> long_request = {};
  };

  void update(const Tick& tick, std::span<const Sample> samples, const CallBook& calls);

  // The profile's tables have been emptied. Names come back with the next tick.
  void change_tables(StackCopier& copier);

  [[nodiscard]] std::span<const Thread> threads() const { return threads_; }
  [[nodiscard]] std::uint64_t ticks() const { return ticks_; }

  struct Account {
    std::vector<DumpedThread> threads;
    std::uint32_t culprit = 0;  // The thread with the oldest request, else one that ran, else the first.
    std::optional<Duration> request_age = {};
    bool has_timed_out = false;  // That request has lasted as long as its server lets it.
  };

  // With `looks_back`, a thread whose long request has just ended is shown as it was in that request.
  [[nodiscard]] Account account(const Profile& profile, bool looks_back) const;

 private:
  std::vector<Thread> threads_;
  std::vector<Thread> next_;
  Instant last_tick_;
  std::uint64_t ticks_ = 0;
};

}  // namespace pystack::watch
