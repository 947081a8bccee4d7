#pragma once

#include <map>
#include <optional>
#include <vector>

#include "dump/diagnosis/wait_network.h"

namespace pystack {

// Whether the member is in a request, a job or a test, or waits for the other ranks of a distributed job.
bool is_at_work(Member member);

// Whether it waits for room in a pipe or a socket.
bool is_writing(Member member);

// Follows a wait to its likeliest cause, also where nothing can be proved.
class WaitChains {
 public:
  explicit WaitChains(const WaitNetwork& network) : network_(network) {}

  enum class End : std::uint8_t {
    Unknown,  // Nobody is known for whom the last member waits.
    Idle,     // It waits for a process that has nothing to do.
    Moving,   // It waits for something that makes progress.
    Cycle,    // It waits for an earlier member.
  };

  struct Chain {
    std::vector<Member> members;  // From the waiter to the cause. None of the later ones makes progress.
    End end = End::Unknown;
  };

  Chain from(Member waiter);

 private:
  // Of several that could end a wait, the one with the highest rank decides.
  enum class Rank : std::uint8_t { Unknown, Idle, Waiting, Moving, StuckAtWork };

  struct Candidate {
    Rank rank = Rank::Unknown;
    std::optional<Member> member = {};
    std::size_t waiting = 0;  // How many have the rank `Waiting`.

    void add(Rank other_rank, Member other);
  };

  [[nodiscard]] Rank rank_of(Member member, bool is_holder) const;
  const Candidate& best_in(const WaitGraph& process);

  // A thread of `peer` that stands still in a wait for `process`.
  [[nodiscard]] std::optional<Member> waiting_for(const WaitGraph& process, const WaitGraph& peer) const;

  const Candidate& best_among(const WaitGraph& graph, const Holders& holders);
  Candidate best_among_peers(Member member, Peers::Link link);
  Candidate next_after(Member member);

  const WaitNetwork& network_;
  std::map<const Holders*, Candidate> by_holders_;
  std::map<const WaitGraph*, Candidate> by_process_;
};

}  // namespace pystack
