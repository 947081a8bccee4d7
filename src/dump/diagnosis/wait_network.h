#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

// The wait-for graphs of several processes, joined by the pipes, sockets, locks and children that lead from one to
// another. The dumps must outlive it.
class WaitNetwork {
 public:
  // Related dumps must come after the others.
  explicit WaitNetwork(std::span<const Dump> dumps);
  WaitNetwork(const WaitNetwork&) = delete;
  WaitNetwork& operator=(const WaitNetwork&) = delete;
  ~WaitNetwork() = default;

  [[nodiscard]] std::span<const WaitGraph> all() const { return graphs_; }
  [[nodiscard]] std::span<const WaitGraph> named() const { return all().first(named_); }
  [[nodiscard]] std::span<const WaitGraph> related() const { return all().subspan(named_); }
  [[nodiscard]] bool has_several_hosts() const { return has_several_hosts_; }

  // The process with this id on the same host as `near`. Null if there is no dump of it.
  [[nodiscard]] const WaitGraph* find(const WaitGraph& near, Pid pid) const;

  // Whether it is a rank of a distributed job, and no helper of one that has only inherited the environment.
  [[nodiscard]] bool is_rank(const WaitGraph& graph) const;

  // The other processes, of those with a dump, that could end the member's wait.
  [[nodiscard]] std::vector<const WaitGraph*> peers_of(Member waiter) const;

  // The thread, of any process, that holds the lock of `multiprocessing` for which the member waits.
  [[nodiscard]] std::optional<Member> shared_holder_for(Member waiter) const;

  // Whether it is proved that nothing can end the member's wait.
  [[nodiscard]] bool never_wakes(Member member) const { return never_wakes_[node_of(member)]; }

  // The cycles among those that never wake, apart from the `WaitGraph::cycles` of each process.
  [[nodiscard]] const std::vector<std::vector<Member>>& further_deadlocks() const { return further_deadlocks_; }

  // Those that never wake, and wait for nobody in particular who never does.
  [[nodiscard]] const std::vector<Member>& abandoned() const { return abandoned_; }

 private:
  class Proof;

  [[nodiscard]] std::size_t index_of(const WaitGraph& graph) const {
    return static_cast<std::size_t>(&graph - graphs_.data());
  }
  [[nodiscard]] std::uint32_t node_of(Member member) const {
    return first_node_[index_of(*member.graph)] + member.actor;
  }
  [[nodiscard]] Member member_at(std::uint32_t node) const;
  void add_needs(Proof& proof, Member member, std::span<const Actor> blockers) const;
  void prove();
  [[nodiscard]] std::vector<std::uint32_t> stuck_blockers_of(Member member, std::span<const Actor> blockers) const;
  [[nodiscard]] std::vector<Member> threads_of_peers(Member waiter) const;
  void find_causes();

  std::vector<WaitGraph> graphs_;
  std::size_t named_ = 0;
  bool has_several_hosts_ = false;
  std::map<std::pair<std::string_view, Pid>, const WaitGraph*> by_id_;
  std::multimap<std::pair<std::string_view, std::uint64_t>, Member> shared_holders_;  // By the host and the semaphore.
  std::vector<std::uint32_t> first_node_{0};  // Each member has a node. The last entry is their number.
  std::vector<bool> never_wakes_;
  std::vector<std::vector<Member>> further_deadlocks_;
  std::vector<Member> abandoned_;
};

}  // namespace pystack
