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

using Place = std::pair<std::string_view, std::int32_t>;

Place place_key(const DumpedFrame& frame) { return {frame.file, frame.position.line}; }

std::set<Place> places_in(const Dump& dump) {
  std::set<Place> places;
  for (const DumpedThread& thread : dump.threads) {
    for (const DumpedFrame& frame : *thread.frames) places.insert(place_key(frame));
  }
  return places;
}

// Among workers that are mostly alike, those that have a thread at a place where the others have none.
std::vector<std::pair<Pid, Finding>> oddities(std::span<const WaitGraph> processes) {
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
      const std::string place = place_of(graph.dump(), telling_frame(unusual));
      const std::string text = fmt::format("Unlike in {} other processes, {} {}{}", usual->second,
                                           name_of(graph, actor), predicate_of(graph, actor), place);
      // A parent that only supervises is always odd.
      const std::size_t weight = &graph == processes.data() ? 0 : 1;
      found.emplace_back(graph.dump().pid, Finding{Kind::Oddity, {text}, place, weight});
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
  std::set<Pid> odd;
  for (auto& [pid, finding] : oddities(processes)) {
    odd.insert(pid);
    add(pid, std::move(finding));
  }
  for (const WaitGraph& graph : processes) {
    for (Finding& finding : findings_in(graph)) {
      if (finding.kind != Kind::Activity || !odd.contains(graph.dump().pid)) add(graph.dump().pid, std::move(finding));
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
