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
  std::optional<std::size_t> most_kept;  // Periods. Nothing for all.
};

// Whether the shell command would get the file.
bool gets_the_file(std::string_view command);

// Gives the files of each finished period to the user's command, one at a time and on a thread of its own. Only
// `most_kept` removes files, and never one that still waits for its command. Periods whose command failed are counted
// apart, so that later successes do not push out the only copy.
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

  // Waits for the files that are left, but for no longer than one command may take.
  ~RotationHook();

  // It does not wait.
  void add(std::vector<std::string> paths, const Recording& recording);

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
