#include "profile/breakdown.h"

#include <algorithm>

#include "base/source_path.h"

namespace pystack {
namespace {

bool is_users(const Function& function) {
  return function.kind == FrameKind::Python && !function.file.empty() && !is_in_library(function.file);
}

// Libraries generate code under this name too, such as the methods of a dataclass.
bool is_from_string(const Function& function) { return function.file == "<string>"; }

bool has_users_file(const StackTable& stacks) {
  for (FunctionId id = 0; id < stacks.function_count(); ++id) {
    if (is_users(stacks.function(id)) && !is_from_string(stacks.function(id))) return true;
  }
  return false;
}

std::vector<StackId> users_parts(const StackTable& stacks, bool counts_strings) {
  std::vector<bool> is_own(stacks.function_count());
  for (FunctionId id = 0; id < is_own.size(); ++id)
    is_own[id] = is_users(stacks.function(id)) && (counts_strings || !is_from_string(stacks.function(id)));
  std::vector<StackId> parts(stacks.stack_count(), kEmptyStack);
  for (StackId id = 1; id < parts.size(); ++id)
    parts[id] = is_own[stacks.frame(stacks.innermost(id)).function] ? id : parts[stacks.caller(id)];
  return parts;
}

// `calls` are sorted by length.
CallStatistics statistics_of(const std::vector<TimedCall>& calls) {
  CallStatistics statistics{0, {}, {}, calls.front().length, calls.back().length, calls.back().is_cut};
  std::uint64_t whole = 0;
  for (const TimedCall& call : calls) {
    statistics.count += call.count;
    statistics.are_parts = statistics.are_parts || call.is_part;
    whole += call.is_cut ? 0 : call.count;
  }
  std::uint64_t so_far = 0;
  for (const TimedCall& call : calls) {
    if (call.is_cut) continue;
    so_far += call.count;
    if (!statistics.median && 2 * so_far >= whole) statistics.median = call.length;
    if (!statistics.p99 && 100 * so_far >= 99 * whole) statistics.p99 = call.length;
  }
  return statistics;
}

template <class Map>
auto heaviest(const Map& weights) {
  return std::max_element(weights.begin(), weights.end(),
                          [](const auto& a, const auto& b) { return a.second < b.second; });
}

}  // namespace

std::vector<State> StateWeights::ranked() const {
  std::vector<State> states;
  for (std::size_t state = 0; state < by_state.size(); ++state) {
    if (by_state.at(state) > 0) states.push_back(static_cast<State>(state));
  }
  std::stable_sort(states.begin(), states.end(), [&](State a, State b) { return of(a) > of(b); });
  return states;
}

Breakdown::Breakdown(const Profile& profile) : profile_(profile), states_(states_of(profile)), by_set_(states_.size()) {
  profile.for_each([&](SampleKey key, Tally tally) {
    by_set_[key.tags].add(states_[key.tags], tally.weight);
    whole_.add(states_[key.tags], tally.weight);
  });
  const bool counts_strings = !has_users_file(profile.stacks);
  users_part_ = users_parts(profile.stacks, counts_strings);
  users_part_of_holder_ = users_parts(profile.tags.stacks, counts_strings);
}

std::map<std::string, StateWeights> Breakdown::by_tag(const std::string& key) const {
  std::map<std::string, StateWeights> weights;
  for (TagSetId id = 0; id < by_set_.size(); ++id) {
    if (by_set_[id].total > 0) weights[std::string(profile_.tag_value(id, key))].add(states_[id], by_set_[id].total);
  }
  return weights;
}

std::map<FrameId, StateWeights> Breakdown::by_users_line() const {
  IntegerMap<StateWeights> weights;
  profile_.for_each([&](SampleKey key, Tally tally) {
    if (const StackId part = users_part_[key.stack]; part != kEmptyStack)
      weights[profile_.stacks.innermost(part)].add(states_[key.tags], tally.weight);
  });
  std::map<FrameId, StateWeights> sorted;
  for (const auto& [frame, weight] : weights) sorted[static_cast<FrameId>(frame)] = weight;
  return sorted;
}

std::map<std::string, CallStatistics> Breakdown::calls(std::string_view key) const {
  std::map<std::string, std::vector<TimedCall>> by_name;
  for (const TimedCall& call : profile_.calls.all()) {
    if (const Tag& name = profile_.tags.tag(call.name); name.key == key) by_name[name.value].push_back(call);
  }
  std::map<std::string, CallStatistics> statistics;
  for (auto& [name, calls] : by_name) {
    std::sort(calls.begin(), calls.end(), [](const TimedCall& a, const TimedCall& b) { return a.length < b.length; });
    statistics[name] = statistics_of(calls);
  }
  return statistics;
}

std::optional<Culprit> Breakdown::culprit(State state, const std::string& key, std::string_view value) const {
  const bool is_held = has_holder(state);
  const StackTable& stacks = is_held ? profile_.tags.stacks : profile_.stacks;
  const std::vector<StackId>& parts = is_held ? users_part_of_holder_ : users_part_;
  std::map<FrameId, Weight> lines;
  std::map<FunctionId, Weight> functions;
  Weight total = 0;
  profile_.for_each([&](SampleKey sample, Tally tally) {
    if (states_[sample.tags] != state || (!key.empty() && profile_.tag_value(sample.tags, key) != value)) return;
    total += tally.weight;
    const Tag* holder = is_held ? profile_.tags.find(sample.tags, kHolderTag) : nullptr;
    const StackId stack = !is_held ? sample.stack : holder != nullptr ? holder->stack : kEmptyStack;
    if (stack == kEmptyStack) return;
    const FrameId frame = stacks.innermost(parts[stack] != kEmptyStack ? parts[stack] : stack);
    lines[frame] += tally.weight;
    functions[stacks.frame(frame).function] += tally.weight;
  });
  if (lines.empty() || total == 0) return std::nullopt;
  const auto function = heaviest(functions);
  std::erase_if(lines, [&](const auto& line) { return stacks.frame(line.first).function != function->first; });
  return Culprit{&stacks, heaviest(lines)->first, function->second / total};
}

}  // namespace pystack
