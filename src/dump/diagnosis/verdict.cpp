#include "dump/diagnosis/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"
#include "dump/diagnosis/findings.h"
#include "dump/diagnosis/hangs.h"
#include "dump/diagnosis/outliers.h"
#include "dump/diagnosis/phrases.h"

namespace pystack {
namespace {

using Kind = Finding::Kind;

constexpr std::size_t kMaxActivities = 4;
constexpr std::size_t kMaxProcessesNamed = 3;

bool has_hung_member(const WaitNetwork& network) {
  return std::ranges::any_of(network.named(), [&](const WaitGraph& graph) {
    for (Actor actor = 0; actor < graph.size(); ++actor) {
      if (network.never_wakes({&graph, actor})) return true;
    }
    return false;
  });
}

// A finding, merged with all others that have the same kind and key.
struct Merged {
  Finding finding;
  std::size_t times = 0;

  // The lines of a cycle refer to each other's threads, so the findings for two cycles cannot be merged.
  [[nodiscard]] bool is_cycle() const {
    return finding.lines[0].form == Statement::Form::Text && finding.lines.size() > 1;
  }

  // One thread may hold the locks that several merged groups wait for.
  void drop_duplicates() {
    for (Statement& line : finding.lines) {
      std::sort(line.members.begin(), line.members.end());
      line.members.erase(std::unique(line.members.begin(), line.members.end()), line.members.end());
    }
  }

  void add(const Finding& other) {
    if (++times == 1) return;
    finding.about.insert(finding.about.end(), other.about.begin(), other.about.end());
    if (is_cycle()) return;
    finding.weight += other.weight;
    for (std::size_t index = 0; index < std::min(finding.lines.size(), other.lines.size()); ++index) {
      std::vector<Member>& members = finding.lines[index].members;
      members.insert(members.end(), other.lines[index].members.begin(), other.lines[index].members.end());
    }
  }
};

std::vector<Merged> merged_findings(const WaitNetwork& network) {
  std::vector<Merged> merged;
  std::map<std::pair<Kind, std::string>, std::size_t> index_of;
  const auto add = [&](const Finding& finding) {
    const auto [entry, is_new] = index_of.try_emplace({finding.kind, finding.key}, merged.size());
    if (is_new) merged.push_back({finding});
    merged[entry->second].add(finding);
  };
  std::set<Member> reported;
  for (const Finding& finding : hangs_in(network)) {
    for (const Statement& line : finding.lines) reported.insert(line.members.begin(), line.members.end());
    add(finding);
  }
  std::set<Member> odd;
  for (const Finding& finding : outliers_in(network)) {
    if (finding.kind == Kind::Outlier && reported.contains(finding.about[0])) continue;
    odd.insert(finding.about.begin(), finding.about.end());
    add(finding);
  }
  const bool is_hung = has_hung_member(network);
  for (const WaitGraph& graph : network.all()) {
    for (Finding& finding : findings_in(graph, reported)) {
      if (graph.dump().is_related && finding.kind != Kind::Stopped && !(finding.kind == Kind::Deadlock && is_hung))
        continue;
      std::vector<Member>& members = finding.lines[0].members;
      if (finding.kind == Kind::Activity) std::erase_if(members, [&](Member member) { return odd.contains(member); });
      if (finding.kind != Kind::Activity || !members.empty()) add(finding);
    }
  }
  for (Merged& next : merged) next.drop_duplicates();
  std::stable_sort(merged.begin(), merged.end(), [](const Merged& a, const Merged& b) {
    return std::pair(a.finding.kind, b.finding.weight) < std::pair(b.finding.kind, a.finding.weight);
  });
  return merged;
}

std::string headline(const WaitNetwork& network, const Merged& merged) {
  const std::span<const Member> about = merged.finding.about;
  std::string text = merged.finding.lines[0].text();
  const auto needs_name = [&](Member member) {
    const Dump& dump = member.graph->dump();
    return (!dump.python.empty() || merged.finding.kind == Kind::Stopped) &&
           (network.named().size() > 1 || dump.is_related);
  };
  if (std::ranges::any_of(about, needs_name))
    text = processes_of(network, merged.is_cycle() ? about.first(1) : about) + ": " + text;
  if (!merged.is_cycle() || merged.times == 1) return text;
  std::set<const WaitGraph*> graphs;
  for (const Member& member : about) graphs.insert(member.graph);
  const std::string where = graphs.size() > 1 ? fmt::format(", in {} processes in all", graphs.size()) : "";
  return fmt::format("{} (and {} more like it{})", text, with_commas(merged.times - 1), where);
}

bool is_in_focus(const Finding& finding, const Focus& focus) {
  if (!focus.member) return !focus.hang.empty() && finding.key == focus.hang;
  const auto is_it = [&](Member member) {
    const bool runs_on_it = member.activity().running && member.graph->thread_of(member.actor) == focus.member->actor;
    return member.graph == focus.member->graph && (member.actor == focus.member->actor || runs_on_it);
  };
  return std::ranges::any_of(finding.lines,
                             [&](const Statement& line) { return std::ranges::any_of(line.members, is_it); });
}

// Also puts the finding that is in focus first.
void find_causes(std::vector<Merged>& findings, const Focus& focus, Verdict& verdict) {
  for (const Merged& merged : findings) {
    const Kind kind = merged.finding.kind;
    if (kind == Kind::Deadlock || kind == Kind::Abandoned) verdict.hangs.push_back(merged.finding.key);
  }
  const auto focused =
      std::ranges::find_if(findings, [&](const Merged& next) { return is_in_focus(next.finding, focus); });
  if (focused != findings.end()) {
    if (focused->finding.kind <= Kind::Stuck) verdict.cause = focused->finding.key;
    std::rotate(findings.begin(), focused, focused + 1);
  }
}

// What threads do where all is well: of one, and of several.
constexpr std::array<std::pair<const char*, const char*>, 4> kHealthyStates{{
    {"makes progress", "make progress"},
    {"is in a long call of native code", "are in long calls of native code"},
    {"is idle", "are idle"},
    {"sleeps or waits", "sleep or wait"},
}};

std::size_t healthy_state_of(const DumpedThread& thread) {
  if (thread.progress == Progress::Moving) return 0;
  if (thread.is_idle) return 2;
  return thread.running && thread.progress == Progress::None ? 1 : 3;
}

// Nothing after a single look, which cannot tell.
std::optional<VerdictLine> line_on_health(std::span<const WaitGraph> processes) {
  std::map<std::size_t, std::size_t> counts;
  for (const WaitGraph& graph : processes) {
    for (const DumpedThread& thread : graph.dump().threads) {
      if (thread.progress == Progress::Unknown) return std::nullopt;
      if (!thread.has_ended) ++counts[healthy_state_of(thread)];
    }
  }
  std::string text;
  for (const auto& [state, count] : counts) {
    const bool is_one = count == 1;
    text += text.empty() ? fmt::format("No sign of a hang: {} thread{} ", with_commas(count), is_one ? "" : "s")
                         : fmt::format(", {} ", with_commas(count));
    text += is_one ? kHealthyStates.at(state).first : kHealthyStates.at(state).second;
  }
  return text.empty() ? std::nullopt : std::optional(VerdictLine{text});
}

Verdict::Status status_of(const WaitNetwork& network, std::span<const Merged> findings) {
  if (has_hung_member(network)) return Verdict::Status::Hung;
  const auto is_suspect = [](const Merged& merged) {
    const Finding& finding = merged.finding;
    if (finding.kind == Kind::OddRank) return is_stalled(finding.about[0].activity().progress);
    if (finding.kind == Kind::TimedCycle) return is_stalled(finding.lines[1].members[0].activity().progress);
    return finding.kind <= Kind::Stuck;
  };
  return std::ranges::any_of(findings, is_suspect) ? Verdict::Status::Suspect : Verdict::Status::Healthy;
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

std::optional<VerdictLine> line_on_unread(const WaitNetwork& network) {
  std::set<Pid> all;
  for (const WaitGraph& graph : network.named()) {
    for (const Pid pid : graph.dump().unread_pythons) {
      if (network.find(graph, pid) == nullptr) all.insert(pid);
    }
  }
  if (all.empty()) return std::nullopt;
  std::vector<Pid> named(all.begin(), all.end());
  named.resize(std::min(named.size(), kMaxProcessesNamed));
  return VerdictLine{fmt::format("Not read: the Python subprocess{} {}{}. Add --subprocesses.",
                                 all.size() > 1 ? "es" : "", fmt::join(named, ", "),
                                 all.size() > named.size() ? " and more" : "")};
}

}  // namespace

Verdict verdict_on(const WaitNetwork& network, const Focus& focus) {
  if (network.named().empty()) return {Verdict::Status::Suspect, {{"No process could be read"}}};
  std::vector<Merged> findings = merged_findings(network);
  const std::optional<VerdictLine> unread = line_on_unread(network);
  Verdict verdict{status_of(network, findings)};
  find_causes(findings, focus, verdict);
  std::vector<VerdictLine>& lines = verdict.lines;
  const std::optional<VerdictLine> health =
      verdict.status == Verdict::Status::Healthy ? line_on_health(network.named()) : std::nullopt;
  if (health) lines.push_back(*health);
  std::size_t activities = 0;
  for (auto next = findings.begin(); next != findings.end(); ++next) {
    const Finding& finding = next->finding;
    const bool is_last = next + 1 == findings.end();
    // Reserve a line to say what was cut, and another for the subprocesses that were not read.
    const std::size_t room = Verdict::kMaxLines - lines.size() - (is_last ? 0 : 1) - (unread ? 1 : 0);
    if (room == 0 || (finding.kind == Kind::Activity && ++activities > kMaxActivities && !is_last)) {
      lines.push_back(line_on_cut({next, findings.end()}));
      break;
    }
    lines.push_back({headline(network, *next), !health && finding.kind < Kind::Contention});
    if (finding.lines.size() > room) {
      lines.back().text += " (more below)";
      continue;
    }
    for (const Statement& line : std::span(finding.lines).subspan(1)) lines.push_back({"  " + line.text()});
  }
  if (lines.empty()) lines.push_back({"No thread runs Python"});
  if (unread) lines.push_back(*unread);
  return verdict;
}

}  // namespace pystack
