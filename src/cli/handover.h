#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "profile/profile.h"
#include "target/host.h"

namespace pystack::cli {

struct HandoverOptions {
  std::string command;  // Empty if there is none.
  std::optional<Duration> time_limit;
  std::size_t most_kept = 0;  // Periods. Zero for all.
};

// Whether the shell command would get the file. Its success costs the file, so one that would not is refused.
bool gets_the_file(std::string_view command);

// Gives the files of each finished period to the user's command, one at a time and on a thread of its own. A file is
// removed once the command has succeeded on it, or when it is among the oldest of too many.
class Handover {
 public:
  explicit Handover(HandoverOptions options);
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;

  // Waits for the files that are left, but for no longer than one command may take.
  ~Handover();

  // It does not wait.
  void add(std::vector<std::string> paths, const Recording& recording);

 private:
  struct Period {
    std::uint64_t number = 0;
    std::vector<std::string> paths;
    std::vector<std::string> variables;
  };

  void serve();
  [[nodiscard]] Result<void> run_command(const std::string& path, std::vector<std::string> variables);
  void keep(Period period);

  HandoverOptions options_;
  Duration time_limit_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Period> waiting_;
  std::map<std::uint64_t, std::vector<std::string>> kept_;  // By the period's number.
  std::uint64_t periods_ = 0;
  std::optional<Instant> closing_time_;

  std::future<void> server_;
};

}  // namespace pystack::cli
