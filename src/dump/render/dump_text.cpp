#include "dump/render/dump_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "dump/diagnosis/phrases.h"
#include "dump/diagnosis/verdict.h"
#include "dump/render/group_ids.h"
#include "dump/render/task_tree_text.h"

namespace pystack {
namespace {

using Group = std::vector<Member>;

const DumpedThread& thread_of(const Member& member) { return member.graph->dump().threads[member.actor]; }

void write_processes(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out) {
  std::vector<std::pair<std::string, std::vector<Pid>>> programs;
  for (const WaitGraph& graph : processes) {
    const Dump& dump = graph.dump();
    const std::string text = fmt::format("{} (CPython {}{})", printable(dump.command_line), dump.python,
                                         dump.free_threaded ? ", free-threaded" : "");
    if (programs.empty() || programs.back().first != text) programs.emplace_back(text, std::vector<Pid>());
    programs.back().second.push_back(dump.pid);
  }
  for (const auto& [text, pids] : programs) {
    out << style.strong(fmt::format("Process{} {}:", pids.size() > 1 ? "es" : "", fmt::join(pids, ", "))) << ' ' << text
        << '\n';
  }
  std::map<std::string_view, std::vector<Pid>> warned;
  for (const WaitGraph& graph : processes) {
    for (const std::string& warning : graph.dump().warnings) warned[warning].push_back(graph.dump().pid);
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

std::string subject_of(const Group& group, bool names_process) {
  std::vector<std::string> names;
  std::set<Pid> pids;
  for (const Member& member : group) {
    const DumpedThread& thread = thread_of(member);
    names.push_back(fmt::format("{}{}{}", thread.tid,
                                thread.name ? fmt::format(" \"{}\"", printable(*thread.name)) : "",
                                thread.interpreter != 0 ? fmt::format(" in interpreter {}", thread.interpreter) : ""));
    pids.insert(member.graph->dump().pid);
  }
  std::string where;
  if (names_process)
    where =
        pids.size() == 1 ? fmt::format(" of process {}", *pids.begin()) : fmt::format(" in {} processes", pids.size());
  if (group.size() == 1) return "Thread " + names[0] + where;
  return fmt::format("{} threads like this{} ({})", with_commas(group.size()), where, some_names(names));
}

}  // namespace

void write_dump_text(std::span<const WaitGraph> processes, TextStyle style, std::ostream& out) {
  if (processes.empty()) return;
  for (const VerdictLine& line : verdict_on(processes))
    out << (line.is_alarm ? style.alarming(line.text) : line.text) << '\n';
  out << '\n';
  write_processes(processes, style, out);
  Group threads;
  for (const WaitGraph& graph : processes) {
    for (Actor actor = 0; actor < graph.dump().threads.size(); ++actor) threads.push_back({&graph, actor});
  }
  GroupIds group_ids(style.full ? std::span<const Member>() : threads);
  for (const Group& group : group_threads(threads, group_ids, style)) {
    const bool is_deadlocked = group[0].graph->is_deadlocked(group[0].actor);
    const std::string header =
        fmt::format("{}, {}{}{}{}:", subject_of(group, processes.size() > 1) + requests_of(group), predicate_of(group),
                    thread_of(group[0]).holds_gil ? ", with the GIL" : "", is_deadlocked ? ", in a deadlock" : "",
                    group_ids.rarity_of(group[0]));
    out << '\n'
        << (is_deadlocked ? style.alarming(header) : style.strong(header)) << '\n'
        << stack_text(group, "  ", style);
  }
  write_task_trees(processes, style, out);
}

}  // namespace pystack
