#include "profile/transform/regroup.h"

#include <fmt/format.h>

#include <algorithm>
#include "profile/threads.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

// Indexed by StackId: whether the stack already has such a root, as in a profile that was saved with the same flag.
template <class IsRoot>
std::vector<bool> rooted_stacks(const StackTable& stacks, FrameKind kind, IsRoot is_root) {
  std::vector<bool> is_rooted(stacks.stack_count());
  for (StackId id = 1; id < is_rooted.size(); ++id) {
    const Function& function = stacks.function(stacks.frame(stacks.innermost(id)).function);
    is_rooted[id] = is_rooted[stacks.caller(id)] || (function.kind == kind && is_root(function.name));
  }
  return is_rooted;
}

bool is_thread_root(const std::string& name) {
  return name.starts_with("thread ") || name.find(" (thread ") != std::string::npos;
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

Profile regroup(const Profile& profile, const Grouping& grouping) {
  Profile to;
  to.recording = profile.recording;
  to.recording.has_merged_lines = profile.recording.has_merged_lines || grouping.by_function;
  to.tags = profile.tags;
  to.sources = profile.sources;
  const StackTable& from = profile.stacks;
  StackCopier copier(from, to.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const Function& function = from.function(from.frame(id).function);
    const int line = grouping.by_function ? function.first_line : from.frame(id).line;
    frames.push_back(to.stacks.intern(Frame{to.stacks.intern(function), line}));
  });
  const std::vector<bool> has_thread =
      grouping.by_thread ? rooted_stacks(from, FrameKind::Group, is_thread_root) : std::vector<bool>();
  const bool has_several_processes = grouping.by_thread && count_processes(profile) > 1;
  std::vector<std::string> keys = grouping.keys;
  std::erase_if(keys, [&](const std::string& key) {
    const auto is_rooted = rooted_stacks(from, grouping.kind_of_keys,
                                         [&](const std::string& name) { return name.starts_with(key + '='); });
    return std::find(is_rooted.begin(), is_rooted.end(), true) != is_rooted.end();
  });
  IntegerMap<StackId> roots;
  to.copy_samples(profile, [&](SampleKey key) {
    const bool adds_thread = grouping.by_thread && !has_thread[key.stack];
    const auto [root, is_new] = roots.try_emplace(pair_key(key.tags, adds_thread ? 1 : 0));
    if (is_new && adds_thread)
      root.value() = root_for(thread_of(profile.tags, key.tags), has_several_processes, to.stacks);
    for (auto next = keys.begin(); is_new && next != keys.end(); ++next) {
      const std::string label = fmt::format("{}={}", *next, profile.tag_value(key.tags, *next));
      root.value() = to.stacks.push(root->second, to.stacks.intern_label(grouping.kind_of_keys, label));
    }
    return SampleKey{key.tags, copier.copy(key.stack, root->second)};
  });
  return to;
}

}  // namespace pystack
