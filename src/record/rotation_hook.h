#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "platform/platform.h"
#include "profile/profile.h"
#include "target/host.h"

namespace pystack {

struct RotationHookOptions {
  std::string command;  // Empty if there is none.
  std::optional<Duration> time_limit;
  std::optional<std::size_t> most_kept;   // --keep: a number of periods. Nullopt keeps all.
  std::string_view flag = "--on-rotate";  // For messages.
};

// Whether the command would receive the file: either it names it, as with "$1", or the path can safely be appended.
bool gets_the_file(std::string_view command);

// Implements --on-rotate and --keep, and for `watch` --on-incident, whose files are folders. It runs the user's command
// on each file of each finished period, one at a time, on a thread of its own. Files are removed only because of
// `most_kept`, and never while they wait for the command. Periods whose command failed are counted separately, so that
// later successes do not push out the only copy of their data.
class RotationHook {
 public:
  // The clock and the shell, which tests replace. Both are called on the hook's own thread.
  struct System {
    std::function<Instant()> now;
    std::function<decltype(platform::run_shell_line)> run_shell_line;
  };

  explicit RotationHook(RotationHookOptions options);
  RotationHook(RotationHookOptions options, System system);
  RotationHook(const RotationHook&) = delete;
  RotationHook& operator=(const RotationHook&) = delete;

  // Waits for the remaining files, but in all for no longer than the time limit of one command.
  ~RotationHook();

  // Queues the files of one period, without waiting for the command.
  void add(std::vector<std::string> paths, const Recording& recording);

  // Counts a file of an earlier run against `most_kept`. Oldest first, and before any `add`.
  void add_earlier(std::string path) { keep({++periods_, {std::move(path)}, {}}); }

 private:
  struct Period {
    std::uint64_t number = 0;
    std::vector<std::string> paths;
    std::vector<std::string> variables;
    std::vector<std::string> failed{};  // Moved here from `paths`, if the command failed or was skipped.
  };
  using Kept = std::map<std::uint64_t, std::vector<std::string>>;  // Paths by the period's number.

  void serve();
  [[nodiscard]] Result<void> run_command(const std::string& path, std::vector<std::string> variables);
  void keep(Period period);

  RotationHookOptions options_;
  System system_;
  Duration time_limit_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Period> waiting_;
  Kept recent_;
  Kept failed_;
  std::uint64_t periods_ = 0;
  std::optional<Instant> closing_time_;

  std::future<void> server_;
};

}  // namespace pystack
