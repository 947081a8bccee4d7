#include "cli/filter_grammar.h"

#include "platform/platform.h"

#include "base/tag_keys.h"

namespace pystack::cli {
namespace {

std::optional<TagCondition> parse_condition(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) return std::nullopt;
  const bool is_negated = text[equals - 1] == '!';
  TagCondition condition{text.substr(0, equals - (is_negated ? 1 : 0)), text.substr(equals + 1), is_negated};
  return is_tag_key(condition.key) ? std::optional(std::move(condition)) : std::nullopt;
}

}  // namespace

void add_ready_option(CLI::App& command, std::function<void()>& on_first_sample) {
  const auto take = [&](const std::string& text) {
    const Result<std::function<void()>> notifier = platform::ready_notifier(std::stoi(text));
    if (!notifier) throw CLI::ValidationError("--ready-fd", notifier.error().message);
    on_first_sample = *notifier;
  };
  command.add_option_function<std::string>("--ready-fd", take, "Write a line there once the first sample is taken")
      ->type_name("N")
      ->check(positive_integer("the number of a file descriptor"));
}

CLI::Option* add_time(CLI::App& command, const std::string& name, std::optional<Duration>& time,
                      const std::string& description) {
  return command
      .add_option_function<std::string>(
          name, [&](const std::string& text) { time = parse_duration(text); }, description)
      ->type_name("TIME")
      ->check(must_be("a time such as 10, 2.5s, 500ms or 5m",
                      [](const std::string& text) { return parse_duration(text).has_value(); }));
}

CLI::Option* add_filter_options(CLI::App& command, Filter& filter, Grouping& grouping) {
  const auto add_patterns = [&](const char* name, std::vector<std::string>& patterns, const char* description) {
    command.add_option(name, patterns, description)->type_name("PATTERN")->allow_extra_args(false);
  };
  add_patterns("--thread", filter.threads, "Keep only the threads with this name or id. Repeatable, and takes * and ?");
  add_patterns("--focus", filter.focus, "Keep only the samples that hold this function, module or file");
  add_patterns("--ignore", filter.ignore, "Drop the samples that hold this function, module or file");
  command.add_flag("--hide-imports", filter.hide_imports, "Drop the samples that were taken during an import");
  command.add_flag("--hide-libraries", filter.hide_libraries,
                   "Give the time of libraries to the code that called them");
  command
      .add_option_function<Arguments>(
          "--where",
          [&](const Arguments& texts) {
            for (const std::string& text : texts) filter.where.push_back(*parse_condition(text));
          },
          "Keep only the samples whose tag matches. KEY!=PATTERN drops them. Repeatable")
      ->type_name("KEY=PATTERN")
      ->allow_extra_args(false)
      ->check(must_be("KEY=PATTERN or KEY!=PATTERN, such as state=gil",
                      [](const std::string& text) { return parse_condition(text).has_value(); }));
  add_time(command, "--slower-than", filter.slower_than,
           "Keep only the requests, jobs and tests, or the calls of --focus, that lasted this long");
  command.add_flag("--blame", filter.blame, "Keep only the waits for the GIL and locks, under the holders' stacks");
  command.add_option("--group", grouping.keys, "Root each stack in its tag, such as state or route. Repeatable")
      ->type_name("KEY")
      ->allow_extra_args(false)
      ->check(
          must_be("the key of a tag, such as state or route", [](const std::string& key) { return is_tag_key(key); }));
  return command.add_flag("-i,--idle", filter.shows_idle, "Also show the samples that wait for work");
}

}  // namespace pystack::cli
