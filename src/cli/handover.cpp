#include "cli/handover.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "cli/exit_status.h"
#include "platform/platform.h"

namespace pystack::cli {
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

// The command may have moved it.
void remove_file(const std::string& path) {
  std::error_code error;
  std::filesystem::remove(path, error);
  if (error) warn(fmt::format("cannot remove {}: {}.", printable(path), error.message()));
}

}  // namespace

Handover::Handover(HandoverOptions options)
    : options_(std::move(options)), time_limit_(options_.time_limit.value_or(kUsualTimeLimit)) {
  // Its success costs the file, so a command must not be left without one.
  if (!options_.command.empty() && options_.command.find('$') == std::string::npos) options_.command += " \"$1\"";
  server_ = platform::run_in_background([this] { serve(); });
}

Handover::~Handover() {
  {
    const std::scoped_lock lock(mutex_);
    closing_time_ = std::chrono::steady_clock::now() + time_limit_;
  }
  changed_.notify_one();
  server_.wait();
}

void Handover::add(std::vector<std::string> paths, const Recording& recording) {
  if (options_.command.empty()) return keep(std::move(paths));
  std::unique_lock lock(mutex_);
  waiting_.push_back({std::move(paths), variables_for(recording)});
  changed_.notify_one();
  if (waiting_.size() <= kMostWaiting) return;
  std::vector<std::string> skipped = std::move(waiting_.front().paths);
  waiting_.pop_front();
  lock.unlock();
  for (const std::string& path : skipped) {
    warn(fmt::format("--on-rotate is {} periods behind, and skips {}. The file is kept.", kMostWaiting,
                     printable(path)));
  }
  keep(std::move(skipped));
}

void Handover::keep(std::vector<std::string> paths) {
  if (options_.most_kept == 0 || paths.empty()) return;
  const std::scoped_lock lock(mutex_);
  // Their names rise with time, and a period that was skipped comes here before one that was being tried.
  kept_.insert(std::upper_bound(kept_.begin(), kept_.end(), paths), std::move(paths));
  if (kept_.size() <= options_.most_kept) return;
  for (const std::string& path : kept_.front()) remove_file(path);
  kept_.pop_front();
}

Result<void> Handover::run_command(const std::string& path, std::vector<std::string> variables) {
  Duration limit = time_limit_;
  if (const std::scoped_lock lock(mutex_); closing_time_) limit = *closing_time_ - std::chrono::steady_clock::now();
  if (limit <= 0s) return fail(ErrorKind::CommandNotRunnable, "had no time left");
  // So that no name looks like an option, and the command may change its folder.
  std::error_code ignored;
  const std::string whole_path = std::filesystem::absolute(path, ignored).string();
  variables.push_back("PYSTACK_FILE=" + whole_path);
  return platform::run_shell_line(options_.command, whole_path, variables, limit);
}

void Handover::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !waiting_.empty() || closing_time_; });
    if (waiting_.empty()) return;
    Period period = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();

    std::erase_if(period.paths, [&](const std::string& path) {
      const Result<void> ran = run_command(path, period.variables);
      ran ? remove_file(path)
          : warn(fmt::format("the command of --on-rotate {}. {} is kept.", ran.error().message, printable(path)));
      return ran.has_value();
    });
    keep(std::move(period.paths));
  }
}

}  // namespace pystack::cli
