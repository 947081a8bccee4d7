#include "record/memory/call_paths.h"

#include <algorithm>

#include "base/tag_keys.h"
#include "profile/threads.h"

namespace pystack {
namespace {

constexpr const char* kUnknownCallersMarker = "<callers not known>";

bool may_be_same(const PythonClues::Lines& a, const PythonClues::Lines& b) {
  return std::ranges::equal(
      a, b, [](std::uint64_t one, std::uint64_t other) { return one == other || one == 0 || other == 0; });
}

}  // namespace

TagSetId CallPaths::without_thread(TagSetId tags) {
  const auto [entry, is_new] = threadless_.try_emplace(tags, kNoTags);
  if (is_new)
    entry.value() =
        with_tags_of(profile_.tags, kNoTags, tags, [](std::string_view key) { return !is_thread_tag(key); });
  return entry->second;
}

// A brief request may end before its name is read. So once a path has been seen in one, only such sightings count.
void CallPaths::add_sighting(Path& path, TagSetId tags) const {
  using Sighting = std::pair<TagSetId, std::uint64_t>;
  const bool is_in_request =
      std::ranges::any_of(kRequestTags, [&](std::string_view key) { return profile_.tags.find(tags, key) != nullptr; });
  if (path.is_in_request && !is_in_request) return;
  if (std::exchange(path.is_in_request, is_in_request) != is_in_request) path.sightings.clear();
  auto known = std::ranges::find(path.sightings, tags, &Sighting::first);
  if (known == path.sightings.end()) {
    known = path.sightings.size() < kMaxTagSetsOfPath ? path.sightings.emplace(known)
                                                      : std::ranges::min_element(path.sightings, {}, &Sighting::second);
    *known = {tags, 0};
  }
  ++known->second;
}

void CallPaths::learn(const Sample& sample) {
  const python::Thread* thread = sample.subject.thread;
  if (thread == nullptr || thread->quality() != python::Quality::Whole) return;
  ++ticks_;
  std::span<const python::ChainedFrame> frames = thread->chain().frames();
  frames = frames.last(std::min(frames.size(), kMaxFramesOfTick));
  PythonClues::Lines outer_lines{};
  std::uint64_t last_line = 0;
  bool follows_entry = false;
  for (const python::ChainedFrame& frame : frames) {
    if (std::exchange(follows_entry, !frame.code) || frame.owner == python::Owner::Heap || frame.called_from_c) {
      std::shift_right(outer_lines.begin(), outer_lines.end(), 1);
      outer_lines[0] = last_line;
    }
    if (!frame.code) continue;
    const InstructionFinder::CodeNumber number = instructions_.add(frame, sample.subject.interpreter->objects());
    last_line = line_of(number, {frame.code.get(), frame.unit});
    if (!frame.shown) continue;

    const StackTable& stacks = profile_.stacks;
    Callee& callee = callees_[number];
    callee.function = stacks.frame(stacks.innermost(frame.stack)).function;
    const StackId caller = stacks.caller(frame.stack);
    auto path = std::ranges::find(callee.paths, caller, &Path::caller);
    if (path == callee.paths.end()) {
      path = callee.paths.size() < kMaxPathsOfFunction ? callee.paths.emplace(path)
                                                       : std::ranges::min_element(callee.paths, {}, &Path::last_seen);
      const auto offset = static_cast<std::uint32_t>(frame.address % kPage);
      *path = {caller, ticks_, outer_lines, frame.owner == python::Owner::Thread ? offset : kAnyOffset};
    }
    path->last_seen = ticks_;
    if (frame.stack == thread->unmarked_stack()) add_sighting(*path, without_thread(sample.tags));
  }
}

bool CallPaths::has_frame_of(const Path& path, const PythonClues& clues) {
  return std::ranges::any_of(clues.registers,
                             [&](Address value) { return value > kPage && value % kPage == path.frame_offset; });
}

bool CallPaths::confirms(const PythonClues& clues) const {
  const auto callee = callees_.find(clues.code);
  return callee != callees_.end() && std::ranges::any_of(callee->second.paths, [&](const Path& path) {
           return has_frame_of(path, clues) ||
                  (path.outer_lines[0] != 0 && path.outer_lines[0] == clues.outer_lines[0]) ||
                  is_in_caller(clues, path);
         });
}

// Those that the C stack does not rule out. Some builds keep the frame's address in no register.
std::vector<const CallPaths::Path*> CallPaths::paths_for(const Callee& callee, const PythonClues& clues) {
  std::vector<const Path*> paths;
  for (const Path& path : callee.paths) {
    if (may_be_same(path.outer_lines, clues.outer_lines)) paths.push_back(&path);
  }
  if (paths.empty() || paths[0]->frame_offset == kAnyOffset) return paths;
  const auto lacks_frame = [&](const Path* path) { return !has_frame_of(*path, clues); };
  ++offsets_tried_;
  if (!std::ranges::all_of(paths, lacks_frame)) ++offsets_found_;
  if (2 * offsets_found_ > offsets_tried_) std::erase_if(paths, lacks_frame);
  return paths;
}

// A caller's id is below those of its callees.
StackId CallPaths::common_caller(StackId a, StackId b) const {
  while (a != b) (a > b ? a : b) = profile_.stacks.caller(std::max(a, b));
  return a;
}

// Whether that stack goes on from `caller` with that function, at whatever line.
bool CallPaths::is_in_call(StackId stack, StackId caller, FunctionId function) const {
  const StackTable& stacks = profile_.stacks;
  while (stack > caller && stacks.caller(stack) != caller) stack = stacks.caller(stack);
  return stack > caller && stacks.frame(stacks.innermost(stack)).function == function;
}

// Whether the ticks around the sample are both in the function that makes this call.
bool CallPaths::is_in_caller(const PythonClues& clues, const Path& path) const {
  if (path.caller == kEmptyStack) return false;
  const StackTable& stacks = profile_.stacks;
  const FunctionId function = stacks.frame(stacks.innermost(path.caller)).function;
  return is_in_call(clues.before.stack, stacks.caller(path.caller), function) &&
         is_in_call(clues.after.stack, stacks.caller(path.caller), function);
}

// Those of a tick that is in the same call, or of both ticks if they agree, provided that the path has been seen with
// them. Otherwise they are drawn from those that it has been seen with.
TagSetId CallPaths::tags_of(const Path& path, FunctionId function, const PythonClues& clues) {
  std::uint64_t sum = 0;
  TagSetId drawn = kNoTags;
  for (const auto& [tags, count] : path.sightings) {
    for (const SampleKey& tick : {clues.before, clues.after}) {
      const bool is_near = clues.before.tags == clues.after.tags || is_in_call(tick.stack, path.caller, function);
      if (tick.tags != kNoTags && is_near && without_thread(tick.tags) == tags) return tick.tags;
    }
    sum += count;
    if (std::uniform_int_distribution<std::uint64_t>(1, sum)(random_) <= count) drawn = tags;
  }
  TagTable& table = profile_.tags;
  return with_tags_of(table, thread_tags_in(table, clues.after.tags), drawn,
                      [](std::string_view /*key*/) { return true; });
}

SampleKey CallPaths::key_for(const PythonClues& clues) {
  StackTable& stacks = profile_.stacks;
  const auto known = callees_.find(clues.code);
  if (known == callees_.end()) return {thread_tags_in(profile_.tags, clues.after.tags), kEmptyStack};
  const Callee& callee = known->second;
  const FrameId frame = stacks.intern(Frame{callee.function, clues.line});
  std::vector<const Path*> paths = paths_for(callee, clues);

  // Where several remain, the ticks around the sample decide, if they agree.
  const auto narrow = [&](auto is_near) {
    const auto is_far = [&](const Path* path) { return !is_near(*path); };
    if (!std::ranges::all_of(paths, is_far)) std::erase_if(paths, is_far);
  };
  narrow([&](const Path& path) { return is_in_caller(clues, path); });
  narrow([&](const Path& path) {
    return is_in_call(clues.before.stack, path.caller, callee.function) &&
           is_in_call(clues.after.stack, path.caller, callee.function);
  });
  if (paths.size() == 1) return {tags_of(*paths[0], callee.function, clues), stacks.push(paths[0]->caller, frame)};

  SampleKey shared;
  for (const Path* path : paths) {
    const TagSetId tags = tags_of(*path, callee.function, clues);
    if (path == paths[0]) shared = {tags, path->caller};
    shared = {tags == shared.tags ? tags : kNoTags, common_caller(shared.stack, path->caller)};
  }
  const StackId marked = stacks.push(shared.stack, stacks.intern_label(FrameKind::Marker, kUnknownCallersMarker));
  return {shared.tags != kNoTags ? shared.tags : thread_tags_in(profile_.tags, clues.after.tags),
          stacks.push(marked, frame)};
}

}  // namespace pystack
