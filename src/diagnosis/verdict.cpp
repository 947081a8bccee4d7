#include "diagnosis/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "diagnosis/findings.h"
#include "diagnosis/phrases.h"

namespace pystack {
namespace {

using Kind = Finding::Kind;

constexpr std::size_t kMaxActivities = 4;

// A finding, with all that are like it.
struct Merged {
  Finding finding;
  std::vector<Pid> pids;
  std::size_t times = 0;
};

// Among workers that are mostly alike, those that have a thread at a place where the others have none.
std::vector<std::pair<Pid, Finding>> oddities(std::span<const WaitGraph> processes) {
  std::map<std::set<std::string>, std::size_t> counts;
  for (const WaitGraph& graph : processes) {
    std::set<std::string> keys;
    for (Actor actor = 0; actor < graph.dump().threads.size(); ++actor) keys.insert(activity_key(graph, actor));
    ++counts[keys];
  }
  const auto usual =
      std::max_element(counts.begin(), counts.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  std::vector<std::pair<Pid, Finding>> found;
  if (usual == counts.end() || usual->second < 2 || 2 * usual->second < processes.size()) return found;
  for (const WaitGraph& graph : processes) {
    for (Actor actor = 0; actor < graph.dump().threads.size(); ++actor) {
      const std::string key = activity_key(graph, actor);
      if (usual->first.contains(key)) continue;
      const std::string text = fmt::format("Unlike in {} other processes, {} {}{}", usual->second,
                                           name_of(graph, actor), predicate_of(graph, actor), place_of(graph, actor));
      found.emplace_back(graph.dump().pid, Finding{Kind::Oddity, {text}, key});
      break;
    }
  }
  return found;
}

std::vector<Merged> merged_findings(std::span<const WaitGraph> processes) {
  std::vector<Merged> merged;
  std::map<std::pair<Kind, std::string>, std::size_t> index_of;
  const auto add = [&](Pid pid, Finding finding) {
    const auto [entry, is_new] = index_of.try_emplace({finding.kind, finding.key}, merged.size());
    if (is_new) merged.push_back({std::move(finding), {}});
    Merged& same = merged[entry->second];
    if (same.pids.empty() || same.pids.back() != pid) same.pids.push_back(pid);
    ++same.times;
  };
  for (auto& [pid, finding] : oddities(processes)) add(pid, std::move(finding));
  for (const WaitGraph& graph : processes) {
    for (Finding& finding : findings_in(graph)) {
      const bool is_told = finding.kind == Kind::Activity && index_of.contains({Kind::Oddity, finding.key});
      if (!is_told) add(graph.dump().pid, std::move(finding));
    }
  }
  std::stable_sort(merged.begin(), merged.end(), [](const Merged& a, const Merged& b) {
    return std::pair(a.finding.kind, b.finding.weight) < std::pair(b.finding.kind, a.finding.weight);
  });
  return merged;
}

std::string headline(const Merged& merged, bool names_process) {
  const std::size_t others = merged.pids.size() - 1;
  const std::size_t more = merged.times - merged.pids.size();
  std::string text = merged.finding.lines[0];
  if (names_process)
    text = fmt::format("Process {}{}: {}", merged.pids[0], others > 0 ? fmt::format(" and {} more", others) : "", text);
  return more > 0 ? fmt::format("{} (and {} more like it)", text, with_commas(more)) : text;
}

}  // namespace

std::vector<VerdictLine> verdict_on(std::span<const WaitGraph> processes) {
  const std::vector<Merged> findings = merged_findings(processes);
  const auto is_deadlock = [](const Merged& merged) { return merged.finding.kind == Kind::Deadlock; };
  auto deadlocks_left = static_cast<std::size_t>(std::count_if(findings.begin(), findings.end(), is_deadlock));
  std::vector<VerdictLine> lines;
  if (!processes.empty() && (findings.empty() || findings[0].finding.kind == Kind::Activity)) {
    lines.push_back({"Nothing waits for a lock, and no event loop is blocked."});
  }
  std::size_t activities = 0;
  for (const Merged& merged : findings) {
    const Finding& finding = merged.finding;
    const std::size_t kept_free = deadlocks_left > (is_deadlock(merged) ? 1U : 0U) ? 1 : 0;
    if (lines.size() + finding.lines.size() + kept_free > kMaxVerdictLines) break;
    if (finding.kind == Kind::Activity && ++activities > kMaxActivities) break;
    if (is_deadlock(merged)) --deadlocks_left;
    lines.push_back({headline(merged, processes.size() > 1), finding.kind < Kind::Contention});
    for (std::size_t index = 1; index < finding.lines.size(); ++index) lines.push_back({"  " + finding.lines[index]});
  }
  if (deadlocks_left > 0)
    lines.push_back({fmt::format("Further deadlocks, marked below: {}", with_commas(deadlocks_left)), true});
  return lines;
}

}  // namespace pystack
