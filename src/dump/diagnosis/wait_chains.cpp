#include "dump/diagnosis/wait_chains.h"

#include <algorithm>

#include "base/source_path.h"
#include "libraries/idle_functions.h"

namespace pystack {

// A job is the program's own code, called by a server, or from a library's loop that otherwise waits for work.
bool is_at_work(Member member) {
  const Activity& activity = member.activity();
  if (!activity.requests.empty()) return true;
  if (member.thread() == nullptr || activity.is_idle) return false;
  bool is_in_own_code = false;
  for (auto frame = activity.frames->rbegin(); frame != activity.frames->rend() && !frame->is_inherited; ++frame) {
    if (frame->kind != FrameKind::Python) continue;
    const std::string_view name = std::string_view(frame->function).substr(frame->function.rfind('.') + 1);
    if (is_in_own_code ? waits_for_work_in(frame->file, name) || serves_request_in(frame->file, name)
                       : waits_for_ranks_in(frame->file))
      return true;
    is_in_own_code = is_in_own_code || !is_in_library(frame->file);
  }
  return false;
}

bool is_writing(Member member) {
  const std::optional<DumpedWait>& wait = member.activity().wait;
  return wait && (wait->what.starts_with("in write") || wait->what.starts_with("in send"));
}

void WaitChains::Candidate::add(Rank other_rank, Member other) {
  waiting += other_rank == Rank::Waiting ? 1 : 0;
  if (other_rank <= rank) return;
  rank = other_rank;
  member = other;
}

WaitChains::Rank WaitChains::rank_of(Member member, bool is_holder) const {
  const Activity& activity = member.activity();
  if (activity.progress == Progress::Moving) return Rank::Moving;
  if (activity.progress == Progress::Unknown && !network_.never_wakes(member)) return Rank::Unknown;
  if (activity.is_idle) return Rank::Idle;
  return is_holder || is_at_work(member) ? Rank::StuckAtWork : Rank::Waiting;
}

const WaitChains::Candidate& WaitChains::best_in(const WaitGraph& process) {
  const auto [entry, is_new] = by_process_.try_emplace(&process);
  for (Actor actor = 0; is_new && actor < process.size(); ++actor) {
    const Rank rank = rank_of({&process, actor}, false);
    if (process.task(actor) == nullptr || rank == Rank::StuckAtWork) entry->second.add(rank, {&process, actor});
  }
  return entry->second;
}

std::optional<Member> WaitChains::waiting_for(const WaitGraph& process, const WaitGraph& peer) const {
  constexpr std::size_t kMaxThreads = 256;
  for (Actor actor = 0; actor < std::min(peer.dump().threads.size(), kMaxThreads); ++actor) {
    const std::optional<DumpedWait>& wait = peer.activity(actor).wait;
    if (wait && wait->peers.link != Peers::Link::Semaphore && rank_of({&peer, actor}, true) == Rank::StuckAtWork &&
        std::ranges::binary_search(wait->peers.pids, process.dump().pid))
      return Member{&peer, actor};
  }
  return std::nullopt;
}

// A holder that waits for the same thing again is the cause only if all do.
const WaitChains::Candidate& WaitChains::best_among(const WaitGraph& graph, const Holders& holders) {
  const auto [entry, is_new] = by_holders_.try_emplace(&holders);
  if (!is_new) return entry->second;
  for (const bool waits_again : {false, true}) {
    for (const Actor holder : holders.actors) {
      if ((&graph.holders(holder) == &holders) == waits_again)
        entry->second.add(rank_of({&graph, holder}, true), {&graph, holder});
    }
  }
  return entry->second;
}

WaitChains::Candidate WaitChains::best_among_peers(Member member, Peers::Link link) {
  Candidate next;
  for (const WaitGraph* peer : network_.peers_of(member)) {
    Candidate best = best_in(*peer);
    // A thread of the peer that makes progress may release a lock. It does not drain a pipe that has stayed full.
    if ((link == Peers::Link::FileLock && best.rank != Rank::Moving) || is_writing(member)) {
      if (const std::optional<Member> back = waiting_for(*member.graph, *peer)) return {Rank::StuckAtWork, back};
    }
    // Among a server's threads, one that merely waits need not be the one that should answer.
    const bool is_sure = best.waiting == 1 || link == Peers::Link::Child || link == Peers::Link::FileLock;
    if (best.rank == Rank::Waiting && (!is_sure || link == Peers::Link::Semaphore)) best.rank = Rank::Idle;
    if (best.member) next.add(best.rank, *best.member);
  }
  return next;
}

WaitChains::Candidate WaitChains::next_after(Member member) {
  const WaitGraph& graph = *member.graph;
  if (const DumpedTask* task = graph.task(member.actor); task != nullptr && task->thread) {
    const Member thread{&graph, *task->thread};
    if (rank_of(thread, task->running) == Rank::StuckAtWork) return {Rank::StuckAtWork, thread};
  }
  if (const Holders& holders = graph.holders(member.actor); !holders.actors.empty()) return best_among(graph, holders);
  const std::optional<DumpedWait>& wait = member.activity().wait;
  if (!wait || wait->outlives_child) return {};
  if (const std::optional<Member> holder = network_.shared_holder_for(member)) return {rank_of(*holder, true), holder};
  return best_among_peers(member, wait->peers.link);
}

WaitChains::Chain WaitChains::from(Member waiter) {
  constexpr std::size_t kMaxLength = 32;
  Chain chain{{waiter}};
  while (chain.members.size() < kMaxLength) {
    const Candidate next = next_after(chain.members.back());
    if (next.rank == Rank::Idle) chain.end = End::Idle;
    if (next.rank == Rank::Moving) chain.end = End::Moving;
    if (!next.member || next.rank == Rank::Unknown || chain.end != End::Unknown) break;
    if (std::ranges::count(chain.members, *next.member) > 0) {
      chain.end = End::Cycle;
      break;
    }
    chain.members.push_back(*next.member);
  }
  return chain;
}

}  // namespace pystack
