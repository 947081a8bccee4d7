#include "profile/transform/regroup.h"

#include <fmt/format.h>

#include <algorithm>
#include "profile/threads.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

// Indexed by StackId: whether the stack already has a thread frame, as in a profile saved with --threads.
std::vector<bool> rooted_stacks(const StackTable& stacks) {
  std::vector<bool> is_rooted(stacks.stack_count());
  for (StackId id = 1; id < is_rooted.size(); ++id) {
    const Function& function = stacks.function(stacks.frame(stacks.innermost(id)).function);
    is_rooted[id] = is_rooted[stacks.caller(id)] ||
                    (function.kind == FrameKind::Group &&
                     (function.name.starts_with("thread ") || function.name.find(" (thread ") != std::string::npos));
  }
  return is_rooted;
}

// All threads with an unknown process count as one extra process.
std::size_t count_processes(const Profile& profile) {
  const std::vector<ProfiledThread> threads = ThreadList(profile).threads;
  const bool has_unknown = std::any_of(threads.begin(), threads.end(), [](const ProfiledThread& thread) {
    return thread.is_known() && thread.pid == 0;
  });
  return count_values(profile.tags, kPidTag) + (has_unknown ? 1 : 0);
}

StackId root_for(const ProfiledThread& thread, bool with_process, StackTable& stacks) {
  StackId root = kEmptyStack;
  const auto push = [&](std::string label) {
    root = stacks.push(root, stacks.intern_label(FrameKind::Group, std::move(label)));
  };
  if (with_process && (thread.pid != 0 || thread.is_known())) push(fmt::format("process {}", thread.pid));
  if (thread.is_known()) push(thread_text(thread));
  return root;
}

}  // namespace

Profile regroup(const Profile& profile, Grouping grouping) {
  Profile to;
  to.recording = profile.recording;
  to.tags = profile.tags;
  to.sources = profile.sources;
  const StackTable& from = profile.stacks;
  StackCopier copier(from, to.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const Function& function = from.function(from.frame(id).function);
    const int line = grouping.by_function ? function.first_line : from.frame(id).line;
    frames.push_back(to.stacks.intern(Frame{to.stacks.intern(function), line}));
  });
  const std::vector<bool> is_rooted = grouping.by_thread ? rooted_stacks(from) : std::vector<bool>();
  const bool has_several_processes = grouping.by_thread && count_processes(profile) > 1;
  std::vector<std::optional<StackId>> roots(profile.tags.set_count());
  to.copy_samples(profile, [&](SampleKey key) {
    if (!grouping.by_thread || is_rooted[key.stack]) return SampleKey{key.tags, copier.copy(key.stack)};
    std::optional<StackId>& root = roots[key.tags];
    if (!root) root = root_for(thread_of(profile.tags, key.tags), has_several_processes, to.stacks);
    return SampleKey{key.tags, copier.copy(key.stack, *root)};
  });
  return to;
}

}  // namespace pystack
