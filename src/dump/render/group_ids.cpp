#include "dump/render/group_ids.h"

#include <algorithm>

#include "base/text.h"

namespace pystack {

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
    for (const auto& [name, value] : frame.locals.value_or(std::vector<DumpedFrame::Local>())) {
      add(name);
      add(value);
    }
  }
  return entry.value() = by_content_.try_emplace(std::move(content), by_content_.size()).first->second;
}

std::uint32_t GroupIds::of(Member member) {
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
