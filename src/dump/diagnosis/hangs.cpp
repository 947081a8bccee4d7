#include "dump/diagnosis/hangs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/source_path.h"
#include "base/text.h"
#include "dump/capture/dumped_wait.h"
#include "dump/diagnosis/phrases.h"
#include "dump/diagnosis/wait_chains.h"
#include "python/runtime/thread.h"

namespace pystack {
namespace {

using Kind = Finding::Kind;
using Form = Statement::Form;
using Group = std::vector<Member>;
using End = WaitChains::End;
using Link = Peers::Link;

constexpr std::size_t kMaxMembersNamed = 4;
constexpr std::size_t kMaxLevels = 3;

bool is_shutting_down(Member member) {
  const Frames& frames = *member.activity().frames;
  return !frames.empty() && frames[0].function == python::kShutdownMarker;
}

// Whether it waits for something that another has taken: a lock, a pool's connection, or a worker.
bool is_contending(Member member) {
  const std::optional<DumpedWait>& wait = member.activity().wait;
  if (!wait) return false;
  return wait->kind == WaitKind::Lock || wait->kind == WaitKind::Gil || wait->kind == WaitKind::Semaphore ||
         wait->pool != 0 || wait->peers.link == Link::FileLock;
}

bool is_only_thread(Member member) { return member.thread() != nullptr && member.graph->dump().threads.size() == 1; }

// A pool's worker may be given a heartbeat or a consumer to run for good.
bool is_standing_job(Member member) {
  const Activity& activity = member.activity();
  if (!activity.requests.empty() || !activity.wait || member.graph->loop_run_by(member.actor)) return false;
  const WaitKind kind = activity.wait->kind;
  return kind == WaitKind::Queue || activity.progress == Progress::Beating ||
         ((kind == WaitKind::Event || kind == WaitKind::Condition) && activity.wait->is_timed);
}

// A worker that waits to read, while its parent waits for it, may merely have no work from the parent's other threads.
bool is_jammed_cycle(const WaitChains::Chain& chain) {
  const auto is_blocked = [](Member member) { return is_writing(member) || is_contending(member); };
  const auto is_alone = [](Member member) {
    const std::optional<DumpedWait>& wait = member.activity().wait;
    return is_only_thread(member) && wait && !wait->is_timed && wait->kind != WaitKind::Queue;
  };
  return chain.end == End::Cycle &&
         (std::ranges::any_of(chain.members, is_blocked) || std::ranges::all_of(chain.members, is_alone));
}

// A heartbeat's sleep, and a wait for something idle or moving, are no cause for alarm.
bool is_alarming(const WaitChains::Chain& chain) {
  const Member member = chain.members[0];
  const Activity& activity = member.activity();
  if (activity.progress == Progress::Spinning || activity.progress == Progress::Retrying) return true;
  if (chain.end == End::Moving) return false;
  // One long call into C is how a numerical job does its work.
  if (activity.running && activity.progress == Progress::None) return !activity.requests.empty();
  if (is_at_work(member) && !is_standing_job(member)) return true;
  if (!activity.wait) return false;
  const DumpedWait& wait = *activity.wait;
  if (wait.is_uninterruptible || wait.outlives_child) return true;
  if (activity.progress == Progress::Polling && wait.kind == WaitKind::Sleep && is_only_thread(member)) return true;
  const bool is_timed = member.graph->is_timed(member.actor) || sleeps_in_loop(activity.progress);
  if (chain.members.size() == 1 && chain.end == End::Idle) return false;
  if (is_contending(member))
    return chain.members.size() > 1 ||
           (!is_timed && (wait.kind == WaitKind::Lock || wait.peers.link == Link::FileLock));
  if (is_jammed_cycle(chain)) return !is_timed;
  if (is_shutting_down(member)) return !is_timed && wait.object != python::kExitOfProcess && chain.members.size() == 1;
  return member.thread() != nullptr && wait.peers.link == Link::Connection && chain.end != End::Idle &&
         activity.progress == Progress::None;
}

constexpr const char* kOnForks =
    "The process is a fork, and a lock that another thread held at the fork stays locked in it";

bool may_be_locked_since_fork(Member member) {
  const std::optional<DumpedWait>& wait = member.activity().wait;
  return member.graph->dump().is_fork && member.thread() != nullptr && wait && !wait->is_timed &&
         (wait->kind == WaitKind::Lock || wait->what == kUnknownFutex) &&
         member.graph->holders(member.actor).actors.empty();
}

const char* why_abandoned(Member member) {
  const std::optional<DumpedWait>& wait = member.activity().wait;
  if (is_shutting_down(member)) return "Python is shutting down, and stops daemon threads wherever they are";
  if (wait && wait->what.ends_with(kJobOfProcessPool)) return "No worker has that job: it is lost if its worker died";
  if (may_be_locked_since_fork(member)) return kOnForks;
  return "No thread, process or signal handler is left that could end this wait";
}

class HangFinder {
 public:
  explicit HangFinder(const WaitNetwork& network) : network_(network) {}

  std::vector<Finding> run() && {
    for (const Group& cycle : network_.further_deadlocks()) add_cycle(cycle, Kind::Deadlock, "Deadlock: ");
    add_abandoned();
    add_stuck();
    return std::move(findings_);
  }

 private:
  // `activity_key` is slow, and thousands of tasks may share a stack.
  const std::string& key_of(Member member) {
    const Activity& activity = member.activity();
    const int kind = activity.wait ? static_cast<int>(activity.wait->kind) : -1;
    const auto [entry, is_new] =
        keys_.try_emplace({member.graph, activity.frames.get(), kind, member.thread() != nullptr});
    if (is_new) entry->second = activity_key(member);
    return entry->second;
  }

  // The line names the processes only if they are not those of the headline.
  [[nodiscard]] Statement line_on(Group group, const Group& headline) const {
    std::string processes = processes_of(network_, group);
    const bool is_same = processes == processes_of(network_, headline) || group[0].graph->dump().python.empty();
    return {Form::Doing, is_same ? "" : processes + ": ", std::move(group)};
  }

  void add_cycle(const Group& cycle, Kind kind, const char* opening) {
    const bool crosses = std::ranges::any_of(cycle, [&](Member next) { return next.graph != cycle[0].graph; });
    const auto name = [&](Member member) {
      const Dump& dump = member.graph->dump();
      const bool is_plain = !crosses || dump.python.empty();
      return name_of(*member.graph, member.actor) + (is_plain ? "" : fmt::format(" of process {}", dump.pid));
    };
    Finding finding{kind, {{Form::Text, opening}}, "", cycle.size()};
    std::multiset<std::string> keys;
    finding.about = crosses && !network_.has_several_hosts() ? Group() : Group{cycle[0]};
    for (const Member& member : std::span(cycle).first(std::min(cycle.size(), kMaxMembersNamed))) {
      finding.lines[0].opening += name(member) + " → ";
      finding.lines.push_back(line_on({member}, crosses ? cycle : finding.about));
      keys.insert(activity_key(member));
    }
    finding.key = fmt::format("{}", fmt::join(keys, "\n"));
    if (cycle.size() > kMaxMembersNamed)
      finding.lines[0].opening += fmt::format("{} more → ", with_commas(cycle.size() - kMaxMembersNamed));
    finding.lines[0].opening += name(cycle[0]);
    findings_.push_back(std::move(finding));
  }

  void add_abandoned() {
    std::map<std::string, Group> groups;
    for (const Member& member : network_.abandoned()) groups[key_of(member) + why_abandoned(member)].push_back(member);
    for (auto& [key, group] : groups) {
      // A lock or a lost job says more than the waits that follow from it, and the program's code more than a
      // library's.
      const DumpedFrame* frame = most_relevant_frame(*group[0].activity().frames);
      const std::size_t weight = (is_contending(group[0]) ? 4 : 0) +
                                 (frame != nullptr && !is_in_library(frame->file) ? 2 : 0) +
                                 (group[0].actor == 0 ? 1 : 0);
      Statement line{Form::Doing, "Hung for good: ", group};
      line.closing = std::string(". ") + why_abandoned(group[0]);
      findings_.push_back({Kind::Abandoned, {std::move(line)}, key, weight, std::move(group)});
    }
  }

  // The members with one cause, by their distance from it. The causes themselves come first.
  using Levels = std::vector<std::set<Member>>;

  void add_chain(const WaitChains::Chain& chain) {
    std::span<const Member> members = chain.members;
    if (is_jammed_cycle(chain)) {
      const Group cycle = chains_.from(members.back()).members;
      if (std::ranges::any_of(cycle, [&](Member next) { return next.graph != cycle[0].graph; })) {
        const bool is_timed = std::ranges::any_of(cycle, [](Member next) { return next.graph->is_timed(next.actor); });
        in_cycles_.insert(cycle.begin(), cycle.end());
        return add_cycle(cycle, Kind::Stuck,
                         is_timed ? "Cycle of waits, until a time-out: "
                                  : "Cycle of waits, until another thread or a signal ends it: ");
      }
    }
    // Of another program we know too little to call it the cause. The wait for it names it.
    while (members.size() > 1 && members.back().graph->dump().python.empty())
      members = members.first(members.size() - 1);
    const Member cause = members.back();
    Levels& levels = stuck_[key_of(cause) + static_cast<char>('0' + static_cast<int>(cause.activity().progress))];
    levels.resize(std::max(levels.size(), members.size()));
    for (std::size_t level = 0; level < members.size(); ++level) {
      const Member member = members[members.size() - 1 - level];
      levels[level].insert(member);
      if (level + 1 < members.size()) add_like_holders(members[members.size() - 2 - level], member, levels[level]);
    }
  }

  // A chain goes through one of a pool's holders. Those that are stuck in the same way are as much its cause.
  void add_like_holders(Member waiter, Member holder, std::set<Member>& level) {
    const Holders& holders = waiter.graph->holders(waiter.actor);
    if (holders.actors.size() < 2 || !seen_holders_.insert(&holders).second) return;
    const std::string& key = key_of(holder);
    for (const Actor actor : holders.actors) {
      const Member other{waiter.graph, actor};
      if (other.activity().progress == holder.activity().progress && key_of(other) == key) level.insert(other);
    }
  }

  // A pool's workers are related to their parent only by idle waits, but their jobs are its own.
  [[nodiscard]] bool is_ours(const WaitGraph& graph) const {
    const WaitGraph* parent = network_.find(graph, graph.dump().parent);
    return !graph.dump().is_related || (parent != nullptr && !parent->dump().is_related);
  }

  void add_stuck() {
    for (const Group& cycle : network_.further_deadlocks()) in_cycles_.insert(cycle.begin(), cycle.end());
    for (const WaitGraph& graph : network_.all()) {
      if (!is_ours(graph) || graph.dump().python.empty() || graph.dump().stop_reason != StopReason::None) continue;
      // `findings_in` reports these.
      for (const Cycle& cycle : graph.cycles()) {
        for (const Actor actor : cycle.actors) in_cycles_.insert({&graph, actor});
      }
      for (Actor actor = 0; actor < graph.size(); ++actor) {
        const Member member{&graph, actor};
        const Activity& activity = member.activity();
        if (!is_stalled(activity.progress) || activity.is_idle || network_.never_wakes(member)) continue;
        if (graph.task(actor) != nullptr && activity.running) continue;  // Its thread stands for it.
        const WaitChains::Chain chain = chains_.from(member);
        if (is_alarming(chain) && !in_cycles_.contains(chain.members.back())) add_chain(chain);
      }
    }
    for (auto& [key, levels] : stuck_) findings_.push_back(finding_on(key, levels));
  }

  static std::string opening_for(const Group& causes) {
    switch (causes[0].activity().progress) {
      case Progress::Spinning: return "Spins with the same variables: ";
      case Progress::Retrying: return "Retries for ever, with the same variables: ";
      case Progress::Polling:
      case Progress::Beating: return "Keeps polling, with the same variables: ";
      default: break;
    }
    if (causes[0].activity().running) return "Stays in one call: ";
    std::optional<Duration> least = Duration::max();
    for (const Member& cause : causes)
      least = std::min(least, cause.thread() != nullptr ? cause.thread()->stuck_for : std::nullopt);
    return least ? fmt::format("Stuck for {}: ", age_text(*least)) : "Stuck: ";
  }

  // The threads that block an event loop are shown by the tasks that they run.
  static Statement headline_on(Group causes) {
    Statement line{Form::Doing, opening_for(causes), causes};
    for (Member& cause : causes) {
      const std::optional<Actor> task = cause.graph->loop_run_by(cause.actor);
      if (!task) return line;
      cause.actor = *task;
    }
    line.form = line.members[0].activity().running ? Form::BusyLoop : Form::BlockedLoop;
    line.members = std::move(causes);
    return line;
  }

  [[nodiscard]] Finding finding_on(const std::string& key, const Levels& levels) const {
    const Group causes(levels[0].begin(), levels[0].end());
    Finding finding{Kind::Stuck, {headline_on(causes)}, key, causes.size(), causes};
    std::set<Member> seen = levels[0];
    Group contenders;
    for (const std::set<Member>& level : std::span(levels).subspan(1)) {
      Group waiters;
      std::ranges::copy_if(level, std::back_inserter(waiters), [&](Member next) { return seen.insert(next).second; });
      finding.weight += waiters.size();
      if (waiters.empty() || finding.lines.size() > kMaxLevels) continue;
      finding.lines.push_back(line_on(waiters, causes));
      const auto first = std::ranges::find_if(waiters, is_contending);
      const std::string what = first == waiters.end() ? "" : first->activity().wait->what;
      std::erase_if(waiters, [&](Member next) { return !is_contending(next) || next.activity().wait->what != what; });
      if (waiters.size() > contenders.size()) contenders = std::move(waiters);
    }
    if (may_be_locked_since_fork(causes[0])) finding.lines[0].closing = std::string(". ") + kOnForks;
    if (!contenders.empty()) {
      finding.lines[0].closing +=
          fmt::format(". Behind {}, {} wait{} {}", causes.size() == 1 ? "it" : "them", name_or_count(contenders),
                      contenders.size() == 1 ? "s" : "", printable(contenders[0].activity().wait->what));
    }
    return finding;
  }

  const WaitNetwork& network_;
  WaitChains chains_{network_};
  std::map<std::string, Levels> stuck_;  // By what the cause is doing.
  std::map<std::tuple<const WaitGraph*, const Frames*, int, bool>, std::string> keys_;
  std::set<Member> in_cycles_;
  std::set<const Holders*> seen_holders_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> hangs_in(const WaitNetwork& network) { return HangFinder(network).run(); }

}  // namespace pystack
