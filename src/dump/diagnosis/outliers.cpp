#include "dump/diagnosis/outliers.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "dump/diagnosis/phrases.h"
#include "dump/diagnosis/wait_chains.h"

namespace pystack {
namespace {

using Kind = Finding::Kind;
using Place = std::pair<std::string_view, std::int32_t>;

constexpr std::size_t kMaxDepth = 64;

Place place_key(const DumpedFrame& frame) { return {frame.file, frame.position.line}; }

// Processes have one role if they are ranks, or else if they are equally deep in their families and have the same
// command line but for its numbers.
std::string role_of(const WaitNetwork& network, const WaitGraph& graph) {
  if (network.is_rank(graph)) return {};
  std::string role = graph.dump().command_line;
  std::erase_if(role, [](char next) { return next >= '0' && next <= '9'; });
  const WaitGraph* member = &graph;
  for (std::size_t depth = 0; member != nullptr && !member->dump().is_related && depth < kMaxDepth; ++depth) {
    role += '\n';
    member = network.find(*member, member->dump().parent);
  }
  return role;
}

class Comparison {
 public:
  Comparison(const WaitNetwork& network, std::span<const WaitGraph* const> processes, bool are_ranks)
      : network_(network), processes_(processes), are_ranks_(are_ranks) {}

  void add_to(std::vector<Finding>& findings) {
    std::map<std::set<Place>, std::vector<const WaitGraph*>> by_places;
    for (const WaitGraph* graph : processes_) {
      std::set<Place> places;
      for (const DumpedThread& thread : compared_threads(*graph)) {
        for (const DumpedFrame& frame : *thread.frames) places.insert(place_key(frame));
      }
      by_places[std::move(places)].push_back(graph);
    }
    const auto usual = std::ranges::max_element(by_places, {}, [](const auto& entry) { return entry.second.size(); });
    if (usual->second.size() < 2 || 2 * usual->second.size() < processes_.size()) return;
    std::map<std::string, Finding> by_place;
    for (const WaitGraph* graph : processes_) add_if_odd(*graph, usual->first, usual->second, by_place);
    for (auto& [place, finding] : by_place) findings.push_back(std::move(finding));
  }

 private:
  // One rank often has threads that the others lack, for its logs or its progress bar.
  [[nodiscard]] std::span<const DumpedThread> compared_threads(const WaitGraph& graph) const {
    const std::span<const DumpedThread> threads = graph.dump().threads;
    return are_ranks_ ? threads.first(std::min<std::size_t>(threads.size(), 1)) : threads;
  }

  // For a rank: what keeps it, and where the others are.
  std::string more_on(Member odd, Member usual) {
    std::string text;
    if (const Member cause = chains_.from(odd).members.back(); cause != odd) {
      text = fmt::format(". The cause is in process {}: {}", cause.graph->dump().pid,
                         Statement{Statement::Form::Doing, "", {cause}}.text());
    }
    const std::string place = place_of(usual.graph->dump(), most_relevant_frame(*usual.activity().frames));
    return place.empty() ? text : text + ". The others are" + place.substr(1);
  }

  void add_if_odd(const WaitGraph& graph, const std::set<Place>& usual_places, std::span<const WaitGraph* const> usual,
                  std::map<std::string, Finding>& by_place) {
    for (Actor actor = 0; actor < compared_threads(graph).size(); ++actor) {
      const Member member{&graph, actor};
      const Activity& activity = member.activity();
      const bool is_moving = activity.progress == Progress::Moving;
      if (activity.is_idle || (is_moving && !are_ranks_)) continue;
      Frames unusual = *activity.frames;
      std::erase_if(unusual, [&](const DumpedFrame& frame) { return usual_places.contains(place_key(frame)); });
      if (unusual.empty()) continue;
      // Ranks that all make progress are at different lines by chance.
      const bool do_others_wait =
          are_ranks_ && !usual[0]->dump().threads.empty() && usual[0]->activity(0).progress != Progress::Moving;
      if (is_moving && !do_others_wait) continue;
      const std::string place = place_of(graph.dump(), most_relevant_frame(unusual));
      const auto [entry, is_new] = by_place.try_emplace(place);
      Finding& finding = entry->second;
      if (is_new) {
        const std::string opening =
            fmt::format("Unlike in {} other {}, ", with_commas(usual.size()), are_ranks_ ? "ranks" : "processes");
        const bool is_cause = do_others_wait && !is_moving && chains_.from(member).end != WaitChains::End::Moving;
        finding = {is_cause ? Kind::OddRank : Kind::Outlier, {{Statement::Form::Doing, opening, {}, place}}, place};
        if (do_others_wait) finding.lines[0].closing = more_on(member, {usual[0], 0});
      }
      finding.lines[0].members.push_back(member);
      finding.about.push_back(member);
      break;
    }
  }

  const WaitNetwork& network_;
  WaitChains chains_{network_};
  std::span<const WaitGraph* const> processes_;
  bool are_ranks_;
};

}  // namespace

std::vector<Finding> outliers_in(const WaitNetwork& network) {
  std::map<std::string, std::vector<const WaitGraph*>> by_role;
  for (const WaitGraph& graph : network.named()) by_role[role_of(network, graph)].push_back(&graph);
  std::vector<Finding> findings;
  for (const auto& [role, processes] : by_role) {
    if (processes.size() >= 3) Comparison(network, processes, role.empty()).add_to(findings);
  }
  return findings;
}

}  // namespace pystack
