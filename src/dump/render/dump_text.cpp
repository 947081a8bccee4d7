#include "dump/render/dump_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "dump/diagnosis/phrases.h"
#include "dump/diagnosis/wait_chains.h"
#include "dump/render/group_ids.h"
#include "dump/render/heap.h"
#include "dump/render/task_tree_text.h"

namespace pystack {
namespace {

using Group = std::vector<Member>;

const DumpedThread& thread_of(const Member& member) { return member.graph->dump().threads[member.actor]; }

void write_processes(const WaitNetwork& network, TextStyle style, std::ostream& out) {
  const std::span<const WaitGraph> processes = network.named();
  std::vector<std::pair<std::string, std::vector<std::string>>> programs;
  for (const WaitGraph& graph : processes) {
    const Dump& dump = graph.dump();
    std::string text = printable(dump.command_line);
    if (!dump.python.empty())
      text += fmt::format(" (CPython {}{})", dump.python, dump.free_threaded ? ", free-threaded" : "");
    if (programs.empty() || programs.back().first != text) programs.emplace_back(text, std::vector<std::string>());
    programs.back().second.push_back(id_of(network, dump));
  }
  for (const auto& [text, pids] : programs) {
    out << style.strong(fmt::format("Process{} {}:", pids.size() > 1 ? "es" : "", fmt::join(pids, ", "))) << ' ' << text
        << '\n';
  }
  std::map<std::string_view, std::vector<std::string>> warned;
  for (const WaitGraph& graph : processes) {
    for (const std::string& warning : graph.dump().warnings) warned[warning].push_back(id_of(network, graph.dump()));
  }
  for (const auto& [warning, pids] : warned) {
    const std::string where = fmt::format("process{} {}: ", pids.size() > 1 ? "es" : "", fmt::join(pids, ", "));
    out << "Warning: " << (processes.size() > 1 ? where : "") << printable(warning) << '\n';
  }
}

// Groups in a deadlock come first, then the smallest groups.
std::vector<Group> group_threads(std::span<const Member> threads, GroupIds& group_ids, TextStyle style) {
  IntegerMap<std::size_t> index_of;
  std::vector<Group> groups;
  for (const Member& thread : threads) {
    const std::size_t index =
        index_of.try_emplace(style.full ? groups.size() : group_ids.of(thread), groups.size()).first->second;
    groups.resize(index_of.size());
    groups[index].push_back(thread);
  }
  const auto rank = [](const Group& group) {
    return std::pair(!group[0].graph->is_deadlocked(group[0].actor), group.size());
  };
  if (!style.full)
    std::stable_sort(groups.begin(), groups.end(), [&](const Group& a, const Group& b) { return rank(a) < rank(b); });
  return groups;
}

std::string subject_of(const WaitNetwork& network, const Group& group, bool names_process) {
  std::vector<std::string> names;
  std::set<const WaitGraph*> graphs;
  for (const Member& member : group) {
    const DumpedThread& thread = thread_of(member);
    names.push_back(fmt::format("{}{}{}", thread.tid,
                                thread.name ? fmt::format(" \"{}\"", printable(*thread.name)) : "",
                                thread.interpreter != 0 ? fmt::format(" in interpreter {}", thread.interpreter) : ""));
    graphs.insert(member.graph);
  }
  std::string where;
  if (names_process) {
    where = graphs.size() == 1 ? " of process " + id_of(network, group[0].graph->dump())
                               : fmt::format(" in {} processes", with_commas(graphs.size()));
  }
  if (group.size() == 1) return "Thread " + names[0] + where;
  return fmt::format("{} threads like this{} ({})", with_commas(group.size()), where, some_names(names));
}

// Empty unless it is true of the whole group.
std::string progress_of(const Group& group) {
  const Progress progress = group[0].activity().progress;
  std::optional<Duration> least = Duration::max();
  for (const Member& member : group) {
    if (member.activity().progress != progress || thread_of(member).has_ended) return {};
    least = std::min(least, thread_of(member).stuck_for);
  }
  const bool is_one = group.size() == 1;
  switch (progress) {
    case Progress::Spinning: return ", spinning";
    case Progress::Retrying: return ", retrying";
    case Progress::Polling: return ", polling";
    case Progress::Beating: return ", waking again and again";
    case Progress::Moving: return ", making progress";
    default: break;
  }
  if (progress == Progress::Unknown || group[0].activity().running || !least) return {};
  return fmt::format(", and {} not run for {}", is_one ? "has" : "have", age_text(*least));
}

// The Python threads of the processes that were not asked for, as far as they have a part in a hang.
std::set<Member> related_threads(const WaitNetwork& network, const Verdict& verdict) {
  std::set<Member> threads;
  if (verdict.status == Verdict::Status::Healthy || network.related().empty()) return threads;
  WaitChains chains(network);
  for (const WaitGraph& graph : network.all()) {
    for (Actor actor = 0; actor < graph.dump().threads.size(); ++actor) {
      const Member member{&graph, actor};
      const bool matters =
          network.never_wakes(member) || (is_stalled(member.activity().progress) && is_at_work(member));
      if (member.activity().is_idle || (graph.dump().is_related && !matters)) continue;
      for (const Member& next : chains.from(member).members) {
        const Dump& dump = next.graph->dump();
        if (dump.is_related && !dump.python.empty() && next.thread() != nullptr) threads.insert(next);
      }
    }
  }
  return threads;
}

}  // namespace

void write_dump_text(const WaitNetwork& network, const Verdict& verdict, TextStyle style, std::ostream& out) {
  const std::span<const WaitGraph> processes = network.named();
  if (processes.empty()) return;
  for (const VerdictLine& line : verdict.lines) out << (line.is_alarm ? style.alarming(line.text) : line.text) << '\n';
  for (const WaitGraph& graph : processes) {
    if (const auto& heap = graph.dump().heap) out << describe_heap(*heap, id_of(network, graph.dump())) << '\n';
  }
  out << '\n';
  write_processes(network, style, out);
  Group threads;
  for (const WaitGraph& graph : processes) {
    for (Actor actor = 0; actor < graph.dump().threads.size(); ++actor) threads.push_back({&graph, actor});
  }
  const std::set<Member> related = related_threads(network, verdict);
  threads.insert(threads.end(), related.begin(), related.end());
  GroupIds group_ids(style.full ? std::span<const Member>() : threads);
  for (const Group& group : group_threads(threads, group_ids, style)) {
    const bool is_deadlocked = group[0].graph->is_deadlocked(group[0].actor);
    const bool names_process = processes.size() > 1 || !related.empty();
    const std::string header =
        fmt::format("{}, {}{}{}{}{}:", subject_of(network, group, names_process) + requests_of(group),
                    predicate_of(group), thread_of(group[0]).holds_gil ? ", with the GIL" : "",
                    is_deadlocked ? ", in a deadlock" : "", progress_of(group), group_ids.rarity_of(group[0]));
    out << '\n'
        << (is_deadlocked ? style.alarming(header) : style.strong(header)) << '\n'
        << stack_text(group, "  ", style);
  }
  write_task_trees(processes, style, out);
  for (const WaitGraph& graph : processes) {
    if (const auto& heap = graph.dump().heap) write_heap_text(*heap, id_of(network, graph.dump()), style, out);
  }
}

}  // namespace pystack
