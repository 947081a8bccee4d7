#include "profile/transform/filter.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "base/source_path.h"
#include "base/tag_keys.h"
#include "profile/excerpts.h"
#include "profile/threads.h"
#include "profile/transform/blame.h"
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

// Conditions on a key for which `value_of` gives nullopt do not count.
template <class ValueOf>
bool meets(const std::vector<TagCondition>& conditions, ValueOf value_of) {
  return std::all_of(conditions.begin(), conditions.end(), [&](const TagCondition& condition) {
    const std::optional<std::string_view> value = value_of(condition.key);
    const auto admits = [&](const TagCondition& next) {
      return !next.is_negated && next.key == condition.key && matches_text(next.pattern, *value);
    };
    if (!value) return true;
    return condition.is_negated ? !matches_text(condition.pattern, *value)
                                : std::any_of(conditions.begin(), conditions.end(), admits);
  });
}

bool is_of_wanted_thread(const Profile& profile, TagSetId id, const Filter& filter) {
  return filter.threads.empty() || matches_thread(filter.threads, thread_of(profile.tags, id));
}

// Indexed by TagSetId.
std::vector<bool> wanted_tag_sets(const Profile& profile, const Filter& filter) {
  const std::vector<std::string> duration_keys = filter.duration_keys();
  std::vector<bool> is_wanted(profile.tags.set_count());
  for (TagSetId id = 0; id < is_wanted.size(); ++id) {
    const auto is_slow = [&](const std::string& key) {
      const std::string_view length = profile.tags.value_of(id, key);
      return !length.empty() && length_in_tag(length) >= rounded_length(*filter.slower_than);
    };
    is_wanted[id] = is_of_wanted_thread(profile, id, filter) &&
                    meets(filter.where, [&](const std::string& key) { return profile.tag_value(id, key); }) &&
                    (!filter.slower_than || std::any_of(duration_keys.begin(), duration_keys.end(), is_slow));
  }
  return is_wanted;
}

// A call has no stack, and of the tags only its name and its thread.
bool is_wanted_call(const Profile& profile, const TimedCall& call, const Filter& filter) {
  const Tag& name = profile.tags.tag(call.name);
  const auto value_of = [&](const std::string& key) -> std::optional<std::string_view> {
    if (key == name.key) return name.value;
    if (is_thread_tag(key) || profile.recording.labels.contains(key)) return profile.tag_value(call.thread, key);
    return std::nullopt;
  };
  return is_of_wanted_thread(profile, call.thread, filter) && meets(filter.where, value_of) &&
         (!filter.slower_than || rounded_length(call.length) >= rounded_length(*filter.slower_than));
}

void count_dropped(Profile& profile, const Tally& before) {
  const std::uint64_t count = profile.recording.count_of(before);
  profile.recording.filtered_out += count - std::min(count, profile.recording.count_of(profile.total()));
}

// Everything but `blame`.
Profile selected(const Profile& profile, const Filter& filter) {
  const StackTable& from = profile.stacks;
  const std::vector<unsigned> of_functions = function_marks(from, filter);
  const std::vector<std::uint8_t> marks = stack_marks(from, filter, of_functions);
  const std::vector<bool> has_wanted_tags = wanted_tag_sets(profile, filter);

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
  to.calls.rewrite([&](const TimedCall& call) { return is_wanted_call(profile, call, filter); });
  count_dropped(to, profile.total());
  return to;
}

}  // namespace

std::vector<std::string> Filter::duration_keys() const {
  std::vector<std::string> keys;
  keys.reserve(focus.size());
  for (const std::string& pattern : focus) keys.push_back(std::string(kDurationPrefix).append(kFocusPrefix) + pattern);
  if (!focus.empty()) return keys;
  for (const std::string_view key : kRequestTags) keys.push_back(std::string(kDurationPrefix).append(key));
  return keys;
}

Profile filtered(const Profile& profile, const Filter& filter) {
  // The filters choose among the waiters, but it is the holders' frames that are shown.
  Filter choice = filter;
  choice.hide_libraries = filter.hide_libraries && !filter.blame;
  Profile to = selected(profile, choice);
  if (filter.blame) {
    const Tally before = to.total();
    blame_holders(to);
    count_dropped(to, before);
    if (filter.hide_libraries) to = selected(to, {{}, {}, {}, false, true});
  }
  to.sources = excerpts_for(to, profile.sources);
  return to;
}

void keep_between(Profile& profile, Timeline::Time from, Timeline::Time until) {
  const Tally before = profile.total();
  Timeline timeline = std::move(profile.timeline);
  CallLog calls = std::move(profile.calls);
  timeline.keep_between(from, until);
  calls.rewrite(
      [&](const TimedCall& call) { return call.start && *call.start<until&& * call.start + call.length> from; });
  profile.clear_samples();
  for (const Timeline::Span& span : timeline.spans()) profile.add(span.key, span.tally);
  profile.timeline = std::move(timeline);
  profile.calls = std::move(calls);
  keep_series_between(profile.recording.resident, from, until);
  count_dropped(profile, before);
}

}  // namespace pystack
