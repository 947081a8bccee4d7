#include "dump/diagnosis/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "dump/diagnosis/findings.h"
#include "dump/diagnosis/phrases.h"

namespace pystack {
namespace {

using Kind = Finding::Kind;

constexpr std::size_t kMaxActivities = 4;
constexpr std::size_t kMaxProcessesNamed = 3;

// A finding, merged with all others that have the same kind and key.
struct Merged {
  Finding finding;
  std::vector<Pid> pids;
  std::size_t times = 0;

  // The lines of a cycle refer to each other's threads, so the findings for two cycles cannot be merged.
  [[nodiscard]] bool is_cycle() const { return finding.kind == Kind::Deadlock || finding.kind == Kind::TimedCycle; }

  void add(Pid pid, const Finding& other) {
    if (pids.empty() || pids.back() != pid) pids.push_back(pid);
    if (++times == 1 || is_cycle()) return;
    finding.weight += other.weight;
    for (std::size_t index = 0; index < std::min(finding.lines.size(), other.lines.size()); ++index) {
      std::vector<Member>& members = finding.lines[index].members;
      members.insert(members.end(), other.lines[index].members.begin(), other.lines[index].members.end());
    }
  }
};

using Place = std::pair<std::string_view, std::int32_t>;

Place place_key(const DumpedFrame& frame) { return {frame.file, frame.position.line}; }

std::set<Place> places_in(const Dump& dump) {
  std::set<Place> places;
  for (const DumpedThread& thread : dump.threads) {
    for (const DumpedFrame& frame : *thread.frames) places.insert(place_key(frame));
  }
  return places;
}

// If most processes have their threads at the same locations, reports the processes that have a thread elsewhere.
std::vector<std::pair<Pid, Finding>> outliers(std::span<const WaitGraph> processes) {
  std::vector<std::pair<Pid, Finding>> found;
  if (processes.size() < 3) return found;
  std::map<std::set<Place>, std::size_t> counts;
  for (const WaitGraph& graph : processes) ++counts[places_in(graph.dump())];
  const auto usual =
      std::max_element(counts.begin(), counts.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  if (usual->second < 2 || 2 * usual->second < processes.size()) return found;
  for (const WaitGraph& graph : processes) {
    for (Actor actor = 0; actor < graph.dump().threads.size(); ++actor) {
      Frames unusual = *graph.activity(actor).frames;
      std::erase_if(unusual, [&](const DumpedFrame& frame) { return usual->first.contains(place_key(frame)); });
      if (unusual.empty()) continue;
      const std::string place = place_of(graph.dump(), most_relevant_frame(unusual));
      const Statement line{Statement::Form::Doing,
                           fmt::format("Unlike in {} other processes, ", usual->second),
                           {{&graph, actor}},
                           place};
      // A parent that only supervises always differs from its workers, so it ranks last.
      const std::size_t weight = &graph == processes.data() ? 0 : 1;
      found.emplace_back(graph.dump().pid, Finding{Kind::Outlier, {line}, place, weight});
      break;
    }
  }
  return found;
}

std::vector<Merged> merged_findings(std::span<const WaitGraph> processes) {
  std::vector<Merged> merged;
  std::map<std::pair<Kind, std::string>, std::size_t> index_of;
  const auto add = [&](Pid pid, const Finding& finding) {
    const auto [entry, is_new] = index_of.try_emplace({finding.kind, finding.key}, merged.size());
    if (is_new) merged.push_back({finding, {}});
    merged[entry->second].add(pid, finding);
  };
  std::set<Member> odd;
  for (const auto& [pid, finding] : outliers(processes)) {
    odd.insert(finding.lines[0].members[0]);
    add(pid, finding);
  }
  for (const WaitGraph& graph : processes) {
    for (Finding& finding : findings_in(graph)) {
      std::vector<Member>& members = finding.lines[0].members;
      if (finding.kind == Kind::Activity) std::erase_if(members, [&](Member member) { return odd.contains(member); });
      if (finding.kind != Kind::Activity || !members.empty()) add(graph.dump().pid, finding);
    }
  }
  // Remove duplicate members: one thread may hold the locks that several merged groups wait for.
  for (Merged& next : merged) {
    for (Statement& line : next.finding.lines) {
      std::sort(line.members.begin(), line.members.end());
      line.members.erase(std::unique(line.members.begin(), line.members.end()), line.members.end());
    }
  }
  std::stable_sort(merged.begin(), merged.end(), [](const Merged& a, const Merged& b) {
    return std::pair(a.finding.kind, b.finding.weight) < std::pair(b.finding.kind, a.finding.weight);
  });
  return merged;
}

// "12", or "12, 13, 14 and 5 more".
std::string some_of(std::span<const Pid> pids) {
  return abridged_list(pids.size(), kMaxProcessesNamed, [&](std::size_t index) { return std::to_string(pids[index]); });
}

std::string headline(const Merged& merged, bool names_process) {
  const std::span<const Pid> pids = std::span(merged.pids).first(merged.is_cycle() ? 1 : merged.pids.size());
  std::string text = merged.finding.lines[0].text();
  if (names_process) text = fmt::format("Process{} {}: {}", pids.size() > 1 ? "es" : "", some_of(pids), text);
  if (!merged.is_cycle() || merged.times == 1) return text;
  const std::string where = merged.pids.size() > 1 ? fmt::format(", in {} processes in all", merged.pids.size()) : "";
  return fmt::format("{} (and {} more like it{})", text, with_commas(merged.times - 1), where);
}

VerdictLine line_on_cut(std::span<const Merged> left_out) {
  std::size_t deadlocks = 0;
  std::set<Member> members;
  for (const Merged& merged : left_out) {
    deadlocks += merged.finding.kind == Kind::Deadlock ? merged.times : 0;
    for (const Statement& line : merged.finding.lines) members.insert(line.members.begin(), line.members.end());
  }
  if (deadlocks > 0)
    return {fmt::format("There is more below, where further deadlocks are marked: {}", with_commas(deadlocks)), true};
  if (members.empty()) return {"There is more, which is only shown below"};
  return {"There is more below, on " + name_or_count(std::vector(members.begin(), members.end()))};
}

std::optional<VerdictLine> line_on_unread(std::span<const WaitGraph> processes) {
  std::set<Pid> all;
  for (const WaitGraph& graph : processes)
    all.insert(graph.dump().unread_pythons.begin(), graph.dump().unread_pythons.end());
  if (all.empty()) return std::nullopt;
  std::vector<Pid> named(all.begin(), all.end());
  named.resize(std::min(named.size(), kMaxProcessesNamed));
  return VerdictLine{fmt::format("Not read: the Python subprocess{} {}{}. Add --subprocesses.",
                                 all.size() > 1 ? "es" : "", fmt::join(named, ", "),
                                 all.size() > named.size() ? " and more" : "")};
}

}  // namespace

std::vector<VerdictLine> verdict_on(std::span<const WaitGraph> processes) {
  const std::vector<Merged> findings = merged_findings(processes);
  const std::optional<VerdictLine> unread = line_on_unread(processes);
  std::vector<VerdictLine> lines;
  std::size_t activities = 0;
  for (auto next = findings.begin(); next != findings.end(); ++next) {
    const Finding& finding = next->finding;
    const bool is_last = next + 1 == findings.end();
    // Reserve a line to say what was cut, and another for the subprocesses that were not read.
    const std::size_t room = kMaxVerdictLines - lines.size() - (is_last ? 0 : 1) - (unread ? 1 : 0);
    if (room == 0 || (finding.kind == Kind::Activity && ++activities > kMaxActivities && !is_last)) {
      lines.push_back(line_on_cut({next, findings.end()}));
      break;
    }
    lines.push_back({headline(*next, processes.size() > 1), finding.kind < Kind::Contention});
    if (finding.lines.size() > room) {
      lines.back().text += " (more below)";
      continue;
    }
    for (const Statement& line : std::span(finding.lines).subspan(1)) lines.push_back({"  " + line.text()});
  }
  if (lines.empty()) lines.push_back({"No thread runs Python"});
  if (unread) lines.push_back(*unread);
  return lines;
}

}  // namespace pystack
