#include "dump/diagnosis/wait_network.h"

#include <algorithm>
#include <utility>

#include "dump/diagnosis/cycles.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxEdgesToPeers = 64;

// Only its owner can release an `RLock`. A thread without Python could come back as that owner, and so could a
// greenlet. glibc's plain mutex lets anybody unlock it.
bool waits_for_dead_owner(Member member) {
  const Dump& dump = member.graph->dump();
  const KernelWait& kernel = member.activity().wait->kernel;
  return member.graph->holders(member.actor).has_ended && kernel.kind == KernelWait::Kind::Futex &&
         !kernel.may_be_mutex && !dump.has_other_threads && dump.warnings.empty() &&
         std::ranges::none_of(dump.tasks, &DumpedTask::is_greenlet);
}

}  // namespace

// Finds who can still run. A node can once all its needs can, or, if it was added as a choice, once any of them can.
// Whatever is left in the end waits only for what is left too, and so for ever.
class WaitNetwork::Proof {
 public:
  explicit Proof(std::uint32_t nodes) : missing_(nodes), first_edge_(nodes, kNoEdge) {}

  void need(std::uint32_t node, std::uint32_t needed) {
    ++missing_[node];
    add_option(node, needed);
  }

  // A choice without options can never run.
  std::uint32_t add_choice() {
    missing_.push_back(1);
    first_edge_.push_back(kNoEdge);
    return static_cast<std::uint32_t>(missing_.size() - 1);
  }
  void add_option(std::uint32_t choice, std::uint32_t option) {
    edges_.push_back({choice, std::exchange(first_edge_[option], static_cast<std::uint32_t>(edges_.size()))});
  }
  void grant(std::uint32_t choice) { missing_[choice] = 0; }

  // For each node, whether it can never run.
  std::vector<bool> solve() && {
    std::vector<std::uint32_t> able;
    for (std::uint32_t node = 0; node < missing_.size(); ++node) {
      if (missing_[node] == 0) able.push_back(node);
    }
    std::vector<bool> is_stuck(missing_.size(), true);
    for (std::size_t next = 0; next < able.size(); ++next) {
      is_stuck[able[next]] = false;
      for (std::uint32_t edge = first_edge_[able[next]]; edge != kNoEdge; edge = edges_[edge].next) {
        const std::uint32_t node = edges_[edge].to;
        if (missing_[node] > 0 && --missing_[node] == 0) able.push_back(node);
      }
    }
    return is_stuck;
  }

  std::map<const Holders*, std::uint32_t> choice_of_pool;

 private:
  static constexpr std::uint32_t kNoEdge = UINT32_MAX;

  // From each node, a linked list of those that depend on it.
  struct Edge {
    std::uint32_t to, next;
  };

  std::vector<std::uint32_t> missing_;
  std::vector<std::uint32_t> first_edge_;
  std::vector<Edge> edges_;
};

WaitNetwork::WaitNetwork(std::span<const Dump> dumps) : graphs_(dumps.begin(), dumps.end()) {
  for (const WaitGraph& graph : graphs_) {
    const Dump& dump = graph.dump();
    named_ += dump.is_related ? 0 : 1;
    has_several_hosts_ = has_several_hosts_ || dump.host != dumps[0].host;
    by_id_.try_emplace({dump.host, dump.pid}, &graph);
    first_node_.push_back(first_node_.back() + graph.size());
    for (Actor actor = 0; actor < dump.threads.size(); ++actor) {
      for (const std::uint64_t lock : dump.threads[actor].shared_locks)
        shared_holders_.insert({{dump.host, lock}, {&graph, actor}});
    }
  }
  prove();
  find_causes();
}

const WaitGraph* WaitNetwork::find(const WaitGraph& near, Pid pid) const {
  const auto found = by_id_.find({near.dump().host, pid});
  return found == by_id_.end() ? nullptr : found->second;
}

bool WaitNetwork::is_rank(const WaitGraph& graph) const {
  const WaitGraph* parent = find(graph, graph.dump().parent);
  return graph.dump().rank && (parent == nullptr || parent->dump().rank != graph.dump().rank);
}

std::vector<const WaitGraph*> WaitNetwork::peers_of(Member waiter) const {
  std::vector<const WaitGraph*> peers;
  if (!waiter.activity().wait) return peers;
  for (const Pid pid : waiter.activity().wait->peers.pids) {
    if (const WaitGraph* peer = find(*waiter.graph, pid); peer != nullptr && pid != waiter.graph->dump().pid)
      peers.push_back(peer);
  }
  return peers;
}

std::optional<Member> WaitNetwork::shared_holder_for(Member waiter) const {
  const std::optional<DumpedWait>& wait = waiter.activity().wait;
  if (!wait || wait->peers.semaphore == 0) return std::nullopt;
  const auto [first, last] = shared_holders_.equal_range({waiter.graph->dump().host, wait->peers.semaphore});
  return first != last && std::next(first) == last ? std::optional(first->second) : std::nullopt;
}

Member WaitNetwork::member_at(std::uint32_t node) const {
  const auto index = static_cast<std::size_t>(std::ranges::upper_bound(first_node_, node) - first_node_.begin()) - 1;
  return {&graphs_[index], node - first_node_[index]};
}

void WaitNetwork::add_needs(Proof& proof, Member member, std::span<const Actor> blockers) const {
  const WaitGraph& graph = *member.graph;
  const std::uint32_t node = node_of(member);
  if (member.activity().was_proved_hung) return proof.need(node, proof.add_choice());
  for (const Actor blocker : blockers) proof.need(node, node_of({&graph, blocker}));
  if (const DumpedTask* task = graph.task(member.actor); task != nullptr && task->thread)
    proof.need(node, node_of({&graph, *task->thread}));
  const std::optional<DumpedWait>& wait = member.activity().wait;
  if (!wait || !blockers.empty() || graph.is_timed(member.actor)) return;

  const Holders& holders = graph.holders(member.actor);
  if (wait->pool != 0 && !holders.actors.empty()) {
    const auto [entry, is_new] = proof.choice_of_pool.try_emplace(&holders);
    if (is_new) {
      entry->second = proof.add_choice();
      for (const Actor worker : holders.actors) proof.add_option(entry->second, node_of({&graph, worker}));
    }
    return proof.need(node, entry->second);
  }
  if (waits_for_dead_owner(member)) return proof.need(node, proof.add_choice());
  if (!wait->peers.is_complete) return;
  if (const std::optional<Member> holder = shared_holder_for(member)) return proof.need(node, node_of(*holder));

  // Its own process is always an option: another thread may kill the child, or shut the socket down.
  const auto node_of_process = [&](const WaitGraph& process) {
    return first_node_.back() + static_cast<std::uint32_t>(index_of(process));
  };
  const std::uint32_t choice = proof.add_choice();
  proof.add_option(choice, node_of_process(graph));
  for (const Pid pid : wait->peers.pids) {
    const WaitGraph* peer = find(graph, pid);
    peer != nullptr ? proof.add_option(choice, node_of_process(*peer)) : proof.grant(choice);
  }
  proof.need(node, choice);
}

void WaitNetwork::prove() {
  Proof proof(first_node_.back());
  // A process is a choice among its threads. These nodes follow those of the members.
  for (const WaitGraph& graph : graphs_) {
    const std::uint32_t process = proof.add_choice();
    if (graph.dump().may_wake_itself) proof.grant(process);
    for (Actor actor = 0; actor < graph.dump().threads.size(); ++actor) {
      if (!Member{&graph, actor}.has_ended()) proof.add_option(process, node_of({&graph, actor}));
    }
  }
  for (const WaitGraph& graph : graphs_) {
    const std::vector<std::vector<Actor>> blockers = graph.edges(false);
    for (Actor actor = 0; actor < graph.size(); ++actor) add_needs(proof, {&graph, actor}, blockers[actor]);
  }
  never_wakes_ = std::move(proof).solve();
}

// Those that the member waits for by name, and that never wake either. An idle thread keeps nobody waiting.
std::vector<std::uint32_t> WaitNetwork::stuck_blockers_of(Member member, std::span<const Actor> blockers) const {
  std::vector<std::uint32_t> nodes;
  const auto add = [&](Member next) {
    if (never_wakes(next) && !next.activity().is_idle) nodes.push_back(node_of(next));
  };
  const WaitGraph& graph = *member.graph;
  for (const Actor blocker : blockers) add({&graph, blocker});
  if (const DumpedTask* task = graph.task(member.actor); task != nullptr && task->thread) add({&graph, *task->thread});
  if (!nodes.empty() || !member.activity().wait) return nodes;
  const std::span<const Actor> holders = graph.holders(member.actor).actors;
  if (member.activity().wait->pool != 0) {
    // Workers that wait for their own pool form one ring.
    const auto own = std::ranges::lower_bound(holders, member.actor);
    if (own != holders.end() && *own == member.actor) add({&graph, own + 1 == holders.end() ? holders[0] : own[1]});
    if (!nodes.empty()) return nodes;
    for (const Actor worker : holders.first(std::min(holders.size(), kMaxEdgesToPeers))) add({&graph, worker});
  } else if (const std::optional<Member> holder = shared_holder_for(member)) {
    add(*holder);
  } else {
    for (const Member& thread : threads_of_peers(member)) add(thread);
  }
  return nodes;
}

// Of all that share a semaphore, only one that waits for another is likely to have taken it.
std::vector<Member> WaitNetwork::threads_of_peers(Member waiter) const {
  const std::uint64_t semaphore = waiter.activity().wait->peers.semaphore;
  std::vector<Member> threads;
  for (const WaitGraph* peer : peers_of(waiter)) {
    for (Actor actor = 0; actor < peer->dump().threads.size() && threads.size() < kMaxEdgesToPeers; ++actor) {
      const Activity& other = peer->activity(actor);
      const std::uint64_t wanted = other.wait ? other.wait->peers.semaphore : 0;
      if (!other.is_idle && (semaphore == 0 || (wanted != 0 && wanted != semaphore))) threads.push_back({peer, actor});
    }
  }
  return threads;
}

void WaitNetwork::find_causes() {
  const auto end_of_named = never_wakes_.begin() + first_node_[named_];
  if (std::find(never_wakes_.begin(), end_of_named, true) == end_of_named) return;
  std::vector<std::vector<std::uint32_t>> successors(first_node_.back());
  std::vector<Member> idle;
  bool has_deadlock = false;
  for (const WaitGraph& graph : graphs_) {
    const std::vector<std::vector<Actor>> blockers = graph.edges(false);
    for (Actor actor = 0; actor < graph.size(); ++actor) {
      const Member member{&graph, actor};
      has_deadlock = has_deadlock || graph.is_deadlocked(actor);
      if (!never_wakes(member) || graph.is_deadlocked(actor)) continue;
      successors[node_of(member)] = stuck_blockers_of(member, blockers[actor]);
      if (successors[node_of(member)].empty()) (member.activity().is_idle ? idle : abandoned_).push_back(member);
    }
  }
  for (const std::vector<std::uint32_t>& nodes : find_cycles(successors)) {
    std::vector<Member>& cycle = further_deadlocks_.emplace_back();
    for (const std::uint32_t node : nodes) cycle.push_back(member_at(node));
  }
  if (abandoned_.empty() && further_deadlocks_.empty() && !has_deadlock) abandoned_ = std::move(idle);
}

}  // namespace pystack
