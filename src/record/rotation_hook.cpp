#include "record/rotation_hook.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "base/text.h"
#include "base/warning.h"
#include "platform/platform.h"
#include "platform/privileges.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;

constexpr Duration kUsualTimeLimit = 30s;
constexpr std::size_t kMostWaiting = 16;

std::vector<std::string> variables_for(const Recording& recording) {
  using std::chrono::seconds;
  const auto start = recording.start.time_since_epoch();
  const auto from = std::chrono::floor<seconds>(start);
  const auto until = std::chrono::floor<seconds>(start + std::chrono::duration<double>(recording.seconds));
  std::string labels;
  for (const auto& [key, value] : recording.labels) {
    labels += fmt::format("{}{}={}", labels.empty() ? "" : ",", key, value);
  }
  return {fmt::format("PYSTACK_FROM={}", from.count()),
          fmt::format("PYSTACK_UNTIL={}", std::max(until, from + 1s).count()), "PYSTACK_LABELS=" + labels};
}

// Returns false if the file could not be removed, or was gone already because the command moved it.
bool remove_file(const std::string& path) {
  const platform::WithoutFileCapabilities as_caller;
  std::error_code error;
  const bool removed = std::filesystem::remove_all(path, error) > 0 && !error;
  if (error) warn(fmt::format("cannot remove {}: {}.", printable(path), error.message()));
  return removed;
}

// Whether the command refers to the file. A `$1` in single quotes does not count: it may be meant for awk.
bool names_the_file(std::string_view command) {
  constexpr std::array kNames{"$1", "${1}", "$@", "$*"};
  char quote = 0;
  for (std::string_view rest = command; !rest.empty(); rest.remove_prefix(1)) {
    const auto is_next = [&](const char* name) { return rest.starts_with(name); };
    if (quote != '\'' && std::any_of(kNames.begin(), kNames.end(), is_next)) return true;
    if (rest[0] == quote) {
      quote = 0;
    } else if (quote == 0 && (rest[0] == '\'' || rest[0] == '"')) {
      quote = rest[0];
    }
  }
  return command.find("PYSTACK_FILE") != std::string_view::npos;
}

}  // namespace

// In a pipeline or a list, an appended argument would go to the last command, and after `#` it would be ignored.
bool gets_the_file(std::string_view command) {
  return names_the_file(command) || command.find_first_of("|&;#\n") == std::string_view::npos;
}

RotationHook::RotationHook(RotationHookOptions options)
    : RotationHook(std::move(options), {[] { return std::chrono::steady_clock::now(); }, platform::run_shell_line}) {}

RotationHook::RotationHook(RotationHookOptions options, System system)
    : options_(std::move(options)),
      system_(std::move(system)),
      time_limit_(options_.time_limit.value_or(kUsualTimeLimit)) {
  if (!options_.command.empty() && !names_the_file(options_.command)) options_.command += " \"$1\"";
  server_ = platform::run_in_background([this] { serve(); });
}

RotationHook::~RotationHook() {
  {
    const std::scoped_lock lock(mutex_);
    closing_time_ = system_.now() + time_limit_;
  }
  changed_.notify_one();
  server_.wait();
}

void RotationHook::add(std::vector<std::string> paths, const Recording& recording) {
  Period period{++periods_, std::move(paths), variables_for(recording)};
  if (options_.command.empty()) return keep(std::move(period));
  std::unique_lock lock(mutex_);
  waiting_.push_back(std::move(period));
  changed_.notify_one();
  if (waiting_.size() <= kMostWaiting) return;
  Period skipped = std::move(waiting_.front());
  waiting_.pop_front();
  lock.unlock();
  for (const std::string& path : skipped.paths) {
    warn(fmt::format("{} is {} files behind, and skips {}. The file is kept.", options_.flag, kMostWaiting,
                     printable(path)));
  }
  skipped.failed = std::exchange(skipped.paths, {});
  keep(std::move(skipped));
}

void RotationHook::keep(Period period) {
  if (!options_.most_kept || (period.paths.empty() && period.failed.empty())) return;
  const std::size_t most = *options_.most_kept;
  // Adds the period to `kept`. If that exceeds the limit, takes the oldest period out and returns its paths.
  const auto push = [&](Kept& kept, std::vector<std::string> paths) {
    const std::scoped_lock lock(mutex_);
    kept.emplace(period.number, std::move(paths));
    return kept.size() > most ? std::move(kept.extract(kept.begin()).mapped()) : std::vector<std::string>();
  };
  for (const std::string& path : push(recent_, std::move(period.paths))) remove_file(path);
  if (most == 0 || period.failed.empty()) return;
  for (const std::string& path : push(failed_, std::move(period.failed))) {
    if (!remove_file(path)) continue;
    warn(fmt::format("--keep {} removed {}, on which the command of {} never succeeded.", most, printable(path),
                     options_.flag));
  }
}

Result<void> RotationHook::run_command(const std::string& path, std::vector<std::string> variables) {
  Duration limit = time_limit_;
  if (const std::scoped_lock lock(mutex_); closing_time_) limit = *closing_time_ - system_.now();
  if (limit <= 0s) return fail(ErrorKind::CommandNotRunnable, "had no time left");
  // An absolute path cannot be mistaken for an option, and stays valid if the command changes its folder.
  std::error_code ignored;
  const std::string whole_path = std::filesystem::absolute(path, ignored).string();
  variables.push_back("PYSTACK_FILE=" + whole_path);
  return system_.run_shell_line(options_.command, whole_path, variables, limit);
}

void RotationHook::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !waiting_.empty() || closing_time_; });
    if (waiting_.empty()) return;
    Period period = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();

    std::erase_if(period.paths, [&](const std::string& path) {
      const Result<void> ran = run_command(path, period.variables);
      if (ran) return false;
      warn(fmt::format("the command of {} {}. {} is kept.", options_.flag, ran.error().message, printable(path)));
      period.failed.push_back(path);
      return true;
    });
    keep(std::move(period));
  }
}

}  // namespace pystack
