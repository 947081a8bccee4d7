#include "profile/transform/filter.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "base/source_path.h"
#include "profile/excerpts.h"
#include "profile/threads.h"
#include "profile/transform/patterns.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

// Flags for how a function relates to the filter. Callees inherit all of them except `kLibrary`.
enum Mark : std::uint8_t { kFocused = 1, kIgnored = 2, kUsers = 4, kLibrary = 8 };

unsigned marks_of(const Function& function, const Filter& filter, bool is_focused, bool is_ignored) {
  const bool is_python = function.kind == FrameKind::Python;
  const bool is_library =
      is_python ? is_in_library(function.file) : function.kind == FrameKind::Native || function.kind == FrameKind::Jit;
  const bool imports =
      function.file.starts_with("<frozen importlib._bootstrap") || is_file(function.file, "importlib/_bootstrap.py");
  return (filter.focus.empty() || is_focused ? kFocused : 0) |
         (is_ignored || (filter.hide_imports && imports) ? kIgnored : 0) |
         (is_library  ? kLibrary
          : is_python ? kUsers
                      : 0);
}

std::vector<unsigned> function_marks(const StackTable& stacks, const Filter& filter) {
  std::vector<unsigned> marks(stacks.function_count());
  const std::vector<bool> focused = matching_functions(filter.focus, stacks);
  const std::vector<bool> ignored = matching_functions(filter.ignore, stacks);
  for (FunctionId id = 0; id < marks.size(); ++id) {
    marks[id] = marks_of(stacks.function(id), filter, focused[id], ignored[id]);
  }
  return marks;
}

std::vector<std::uint8_t> stack_marks(const StackTable& stacks, const Filter& filter,
                                      const std::vector<unsigned>& of_functions) {
  std::vector<std::uint8_t> marks(stacks.stack_count(), filter.focus.empty() ? kFocused : 0);
  for (StackId id = 1; id < marks.size(); ++id) {
    marks[id] = static_cast<std::uint8_t>((marks[stacks.caller(id)] & ~unsigned{kLibrary}) |
                                          of_functions[stacks.frame(stacks.innermost(id)).function]);
  }
  return marks;
}

}  // namespace

Profile filtered(const Profile& profile, const Filter& filter) {
  const StackTable& from = profile.stacks;
  const std::vector<unsigned> of_functions = function_marks(from, filter);
  const std::vector<std::uint8_t> marks = stack_marks(from, filter, of_functions);
  std::vector<bool> has_wanted_tags(profile.tags.set_count(), true);
  for (TagSetId id = 0; id < has_wanted_tags.size() && !filter.threads.empty(); ++id) {
    has_wanted_tags[id] = matches_thread(filter.threads, thread_of(profile.tags, id));
  }

  Profile to;
  to.recording = profile.recording;
  to.tags = profile.tags;
  StackCopier copier(from, to.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const bool is_hidden = filter.hide_libraries && (of_functions[from.frame(id).function] & kLibrary) != 0;
    if (!is_hidden) frames.push_back(copy_frame(from, id, to.stacks));
  });
  to.copy_samples(profile, [&](SampleKey key) -> std::optional<SampleKey> {
    if (!has_wanted_tags[key.tags] || (marks[key.stack] & (kFocused | kIgnored)) != kFocused) return std::nullopt;
    StackId stack = copier.copy(key.stack);
    // The stack has no user code to charge this sample to, so it gets a marker.
    if (filter.hide_libraries && (marks[key.stack] & (kUsers | kLibrary)) == kLibrary) {
      stack = to.stacks.push(stack, to.stacks.intern_label(FrameKind::Marker, "<libraries>"));
    }
    return SampleKey{key.tags, stack};
  });
  const std::uint64_t before = to.recording.count_of(profile.total());
  to.recording.filtered_out += before - std::min(before, to.recording.count_of(to.total()));
  to.sources = excerpts_for(to, profile.sources);
  return to;
}

}  // namespace pystack
