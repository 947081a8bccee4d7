#include "formats/reading/stack_labels.h"

#include <algorithm>

namespace pystack::input {

using Role = CollapsedFrame::Role;

StackLabels::Entry StackLabels::add(CollapsedFrame frame) {
  if (frame.role == Role::Function) {
    return {builder_.frame(builder_.profile.stacks.intern(frame.function), frame.line),
            frame.has_location() ? kLocated : kBare};
  }
  labels_.push_back({std::move(frame)});
  return {0, static_cast<std::uint32_t>(labels_.size() - 1)};
}

FrameId StackLabels::frame_of(Label& label, bool is_group) {
  std::optional<FrameId>& frame = is_group ? label.as_group : label.as_function;
  if (!frame) {
    const Function function{is_group ? FrameKind::Group : FrameKind::Python, label.parsed.function.name, {}};
    frame = builder_.frame(builder_.profile.stacks.intern(function), kNoLine);
  }
  return *frame;
}

TagSetId StackLabels::resolve(std::span<const Entry> stack, std::vector<FrameId>& frames) {
  const auto at = [&](std::size_t depth) -> const CollapsedFrame& {
    return labels_[depth < stack.size() ? stack[depth].label : kBare].parsed;
  };
  // The first `roots` frames name the process and the thread. py-spy puts a process under its ancestors.
  std::size_t roots = 0;
  Pid pid = 0;
  if (at(0).role == Role::AustinProcess && at(1).role == Role::AustinThread) pid = at(roots++).id;
  const bool is_austins = roots > 0;
  while (at(roots).role == Role::Process) pid = at(roots++).id;
  const CollapsedFrame& next = at(roots);
  // Austin and tachyon always write a thread frame, unrequested, so it is removed from the stack and kept only as tags.
  const bool is_lifted = is_austins || (roots == 0 && next.role == Role::TachyonThread);
  TagSetId thread = kNoTags;
  if (is_lifted || next.role == Role::Thread) {
    thread = builder_.thread(pid, next.id, next.thread_name);
    ++roots;
  }

  // If the stack's functions have locations, a name without one is not a function.
  const bool has_locations = std::any_of(stack.begin(), stack.end(), [](Entry entry) { return entry.is_located(); });
  frames.clear();
  for (std::size_t depth = is_lifted ? roots : 0; depth < stack.size(); ++depth) {
    const Entry entry = stack[depth];
    frames.push_back(entry.may_be_label() ? frame_of(labels_[entry.label], depth < roots || has_locations)
                                          : entry.frame);
  }
  return thread;
}

}  // namespace pystack::input
