#include "profile/stack_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace pystack {
namespace {

template <class Ids, class Key, class Item>
std::uint32_t intern_in(Ids& ids, std::vector<Item>& items, const Key& key, const Item& item) {
  const auto [entry, added] = ids.try_emplace(key, static_cast<std::uint32_t>(items.size()));
  if (added) items.push_back(item);
  return entry->second;
}

}  // namespace

std::size_t StackTable::FunctionHash::operator()(const Function& function) const {
  const std::hash<std::string> hash;
  return MixingHash()(hash(function.name) * 31 + hash(function.file) + static_cast<std::size_t>(function.first_line));
}

FunctionId StackTable::intern(const Function& function) {
  return intern_in(function_ids_, functions_, function, function);
}

FrameId StackTable::intern(Frame frame) {
  return intern_in(frame_ids_, frames_, pair_key(frame.function, static_cast<std::uint32_t>(frame.line)), frame);
}

FrameId StackTable::intern_label(FrameKind kind, std::string name) {
  return intern(Frame{intern(Function{kind, std::move(name), {}, kNoLine}), kNoLine});
}

StackId StackTable::push(StackId caller, FrameId frame) {
  const StackId first = stacks_[caller].first_callee;
  if (first == kEmptyStack) {
    stacks_.push_back({caller, frame});
    return stacks_[caller].first_callee = static_cast<StackId>(stacks_.size() - 1);
  }
  if (stacks_[first].frame == frame) return first;
  return intern_in(stack_ids_, stacks_, pair_key(caller, frame), Node{caller, frame});
}

std::vector<FrameId> StackTable::frames_of(StackId id) const {
  std::vector<FrameId> frames;
  frames_of(id, frames);
  return frames;
}

void StackTable::frames_of(StackId id, std::vector<FrameId>& frames) const {
  frames.clear();
  for (; id != kEmptyStack; id = caller(id)) frames.push_back(innermost(id));
  std::reverse(frames.begin(), frames.end());
}

std::string frame_text(const Function& function, int line) {
  if (function.kind == FrameKind::Marker || function.kind == FrameKind::Group) return function.name;
  if (function.kind != FrameKind::Python && function.file.empty()) {
    return fmt::format("{} ({})", function.name, function.module);
  }
  if (function.file.empty() && line == kNoLine && function.first_line == kNoLine) return function.name;
  // Readers of collapsed stacks expect a number. No line of source has the number 0.
  return fmt::format("{} ({}:{})", function.name, function.file, std::max(line, 0));
}

std::string function_text(const Function& function) {
  if (function.first_line > 0 || function.file.empty()) return frame_text(function, function.first_line);
  return fmt::format("{} ({})", function.name, function.file);
}

std::string frame_text(const StackTable& stacks, FrameId id) {
  const Frame& frame = stacks.frame(id);
  return frame_text(stacks.function(frame.function), frame.line);
}

}  // namespace pystack
