#include "cli/commands/tag_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "profile/threads.h"

namespace pystack::cli {
namespace {

constexpr std::size_t kMaxVariableTags = 32;

template <class Keys>
bool is_among(std::string_view key, const Keys& keys) {
  return std::find(keys.begin(), keys.end(), key) != keys.end();
}

bool is_read_by_default(std::string_view key) {
  return is_thread_tag(key) || key == kStateTag || key == kHolderTag || is_among(key, kRequestTags) ||
         key.starts_with(kDurationPrefix);
}

bool is_users(const std::string& key, const RecorderOptions& options) {
  return std::any_of(options.variable_tags.begin(), options.variable_tags.end(),
                     [&](const VariableTag& tag) { return tag.key == key; });
}

std::optional<VariableTag> parse_variable_tag(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || !is_tag_key(text.substr(0, equals))) return std::nullopt;
  VariableTag tag{text.substr(0, equals), {}, text.substr(equals + 1)};
  if (tag.path.starts_with('@')) {
    tag.path.erase(0, 1);
    return tag.path.empty() ? std::nullopt : std::optional(tag);
  }
  const std::size_t colon = tag.path.rfind(':');
  if (colon == std::string::npos || colon == 0) return std::nullopt;
  tag.function = tag.path.substr(0, colon);
  tag.path.erase(0, colon + 1);
  const bool lacks_a_name = ('.' + tag.path + '.').find("..") != std::string::npos;
  return lacks_a_name || tag.path.find_first_of("[(") != std::string::npos ? std::nullopt : std::optional(tag);
}

Result<void> add_tag(const std::string& text, RecorderOptions& options) {
  if (is_among(text, kOptionalTags)) options.optional_tags.insert(text);
  if (is_among(text, kOptionalTags) || is_read_by_default(text)) return {};
  const std::optional<VariableTag> tag = parse_variable_tag(text);
  if (!tag) {
    return fail(ErrorKind::Usage, fmt::format("--tag {} is neither opcode, callee or exception, nor like "
                                              "tenant=handle:request.tenant or trace=@trace_id",
                                              text));
  }
  if (is_read_by_default(tag->key) || is_among(tag->key, kOptionalTags) || is_users(tag->key, options))
    return fail(ErrorKind::Usage, fmt::format("there is a tag {} already. Choose another key for --tag", tag->key));
  if (options.variable_tags.size() == kMaxVariableTags)
    return fail(ErrorKind::Usage, fmt::format("give at most {} tags of your own", kMaxVariableTags));
  options.variable_tags.push_back(*tag);
  return {};
}

}  // namespace

Result<void> choose_tags(SessionOptions& options) {
  RecorderOptions& recorder = options.recorder;
  const Filter& filter = options.filter;
  for (const std::string& text : options.tags) TRY(add_tag(text, recorder));
  std::vector<std::string> used = options.grouping.keys;
  for (const TagCondition& condition : filter.where) used.push_back(condition.key);
  for (const std::string& key : used) {
    if (is_among(key, kOptionalTags)) {
      recorder.optional_tags.insert(key);
    } else if (!is_read_by_default(key) && !is_users(key, recorder) && !recorder.labels.contains(key)) {
      return fail(ErrorKind::Usage,
                  fmt::format("there is no tag {}. Choose from state, route, job, test, opcode, callee, "
                              "exception, thread and pid, or define it with --tag",
                              key));
    }
  }
  if (filter.blame && recorder.mode != Mode::Wall)
    return fail(ErrorKind::Usage, "--blame shows waits, which only --mode wall records. Give one of the two");
  if (recorder.mode == Mode::Memory &&
      (filter.slower_than || !recorder.optional_tags.empty() || is_among(kStateTag, used))) {
    return fail(ErrorKind::Usage,
                "--mode memory has no states, lengths of calls, opcodes, callees or exceptions. Choose by route, job, "
                "test, thread or a tag of your own");
  }
  recorder.reads_states = !options.tags.empty() || !used.empty() || filter.uses_tags();
  recorder.tells_threads_apart =
      options.grouping.by_thread || !filter.threads.empty() || std::any_of(used.begin(), used.end(), is_thread_tag);
  for (const std::string& pattern : filter.focus) {
    if (!is_among(pattern, recorder.timed_functions)) recorder.timed_functions.push_back(pattern);
  }
  return {};
}

}  // namespace pystack::cli
