#include "dump/render/group_ids.h"

#include <algorithm>

#include "base/text.h"
#include "dump/render/folding.h"
#include "dump/render/value_counts.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxShownSingly = 8;
constexpr std::size_t kMaxSetApart = 5;

bool read_alike(const python::Local& a, const python::Local& b) { return a.name == b.name && a.value == b.value; }

// The indices, among the Python frames, of those that are not folded.
std::vector<std::size_t> frames_with_variables(const Frames& frames) {
  const std::vector<bool> folded = folded_frames(frames);
  std::vector<std::size_t> shown;
  for (std::size_t index = 0, python_frames = 0; index < frames.size(); ++index) {
    if (frames[index].kind != FrameKind::Python) continue;
    if (!folded[index]) shown.push_back(python_frames);
    ++python_frames;
  }
  return shown;
}

}  // namespace

GroupIds::GroupIds(std::span<const Member> members) {
  if (members.empty() || !members[0].graph->dump().has_locals) return;
  std::vector<std::vector<Member>> by_state;
  for (const Member& member : members) {
    const std::uint32_t id = of_state(member);
    by_state.resize(by_state_.size());
    by_state[id].push_back(member);
  }
  for (std::vector<Member>& alike : by_state) {
    sort_as_read(alike);
    if (alike.size() > 1) alike.size() <= kMaxShownSingly ? split_by_variables(alike) : set_apart_rare(alike);
  }
}

void GroupIds::split_by_variables(std::span<const Member> alike) {
  const std::vector<std::size_t> frames = frames_with_variables(*alike[0].activity().frames);
  const auto first_id = static_cast<std::uint32_t>(by_state_.size() + variants_.size());
  for (const Member& member : alike) {
    const auto equal = std::find_if(alike.begin(), alike.end(), [&](const Member& other) {
      return std::all_of(frames.begin(), frames.end(), [&](std::size_t frame) {
        const auto* const ours = member.activity().locals.of(frame);
        const auto* const theirs = other.activity().locals.of(frame);
        if (ours == nullptr || theirs == nullptr) return ours == theirs;
        return std::equal(ours->begin(), ours->end(), theirs->begin(), theirs->end(), read_alike);
      });
    });
    variants_[member] = {first_id + static_cast<std::uint32_t>(equal - alike.begin())};
  }
}

void GroupIds::set_apart_rare(std::span<const Member> alike) {
  std::vector<RareValue> rare;
  for (const std::size_t frame : frames_with_variables(*alike[0].activity().frames)) {
    for (const ValueCounts& variable : count_values(alike, frame)) find_rare_values(variable, rare);
  }
  std::stable_sort(rare.begin(), rare.end(), [](const RareValue& a, const RareValue& b) { return a.count < b.count; });
  const std::size_t end = variants_.size() + kMaxSetApart;
  for (auto next = rare.begin(); next != rare.end() && variants_.size() < end; ++next) {
    const auto id = static_cast<std::uint32_t>(by_state_.size() + variants_.size());
    variants_.try_emplace(alike[next->member], Variant{id, next->variable});
  }
}

std::uint32_t GroupIds::of(Member member) {
  const auto variant = variants_.find(member);
  return variant != variants_.end() ? variant->second.id : of_state(member);
}

std::string GroupIds::rarity_of(Member member) const {
  const auto variant = variants_.find(member);
  if (variant == variants_.end() || variant->second.rare_variable.empty()) return {};
  return ", with a rare value of " + printable(variant->second.rare_variable);
}

std::uint32_t GroupIds::of_stack(const Activity& activity) {
  const auto [entry, is_new] = by_address_.try_emplace(reinterpret_cast<std::uintptr_t>(activity.frames.get()));
  if (!is_new) return entry->second;
  std::string content;
  const auto add = [&](const std::string& text) {
    content.append(std::to_string(text.size())).append(":").append(text);
  };
  for (const DumpedFrame& frame : *activity.frames) {
    add(frame.function);
    add(frame.file);
    add(frame.module);
    add(std::to_string(frame.position.line));
  }
  return entry.value() = by_content_.try_emplace(std::move(content), by_content_.size()).first->second;
}

std::uint32_t GroupIds::of_state(Member member) {
  const Activity& activity = member.activity();
  const DumpedTask* task = member.graph->task(member.actor);
  std::uint32_t state = activity.wait ? 1 + static_cast<std::uint32_t>(activity.wait->kind) : 0;
  for (const bool trait :
       {activity.running, activity.error.empty(), member.graph->is_deadlocked(member.actor),
        activity.wait && activity.wait->is_uninterruptible,
        task == nullptr && member.graph->dump().threads[member.actor].has_ended,
        task != nullptr ? task->is_greenlet : member.graph->dump().threads[member.actor].holds_gil}) {
    state = state << 1 | (trait ? 1 : 0);
  }
  return by_state_.try_emplace(pair_key(of_stack(activity), state), by_state_.size()).first->second;
}

std::uint32_t GroupIds::of_tree(Member member, std::vector<std::uint32_t> awaited) {
  std::sort(awaited.begin(), awaited.end());
  awaited.push_back(of(member));
  return by_tree_.try_emplace(std::move(awaited), by_tree_.size()).first->second;
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMaxNamed = 3;
  std::vector<std::string> first(std::min(names.size(), kMaxNamed));
  std::partial_sort_copy(
      names.begin(), names.end(), first.begin(), first.end(),
      [](const std::string& a, const std::string& b) { return a.size() != b.size() ? a.size() < b.size() : a < b; });
  return abridged_list(names.size(), kMaxNamed, [&](std::size_t index) { return first[index]; });
}

}  // namespace pystack
