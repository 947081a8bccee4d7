#include "sources/load_times.h"

#include <algorithm>

#include "platform/platform.h"
#include "snapshot/python_process.h"

namespace pystack {
namespace {

// The kernel records when a process was forked, not when it called exec. In its first moments it may have been a script
// that wrote files and then ran Python, as a container's entry point does.
constexpr std::chrono::seconds kTimeToFirstLoad{1};

// Only the first processes are tracked. Later ones are usually forks of these.
constexpr std::size_t kMaxProcesses = 1024;

std::optional<std::set<std::string>> imported_files(Pid pid) {
  StackTable stacks;
  const Result<std::unique_ptr<PythonProcess>> process = PythonProcess::attach(*platform::process_tree(), pid, stacks);
  if (!process || !(*process)->sample()) return std::nullopt;
  std::set<std::string> all;
  for (const auto& interpreter : (*process)->runtime().interpreters()) {
    const Read<std::vector<std::string>> files = interpreter->objects().module_files(interpreter->address());
    if (!files) return std::nullopt;
    all.insert(files->begin(), files->end());
  }
  return all;
}

}  // namespace

void LoadTimes::add(std::span<const Start> starts) {
  for (const auto& [pid, time] : starts) {
    last_start_ = std::max(last_start_.value_or(time), time);
    if (starts_.size() < kMaxProcesses) starts_.try_emplace(pid, time);
  }
}

std::optional<bool> LoadTimes::has_imported(Pid pid, const std::string& path) {
  const auto [entry, is_new] = imported_.try_emplace(pid);
  if (is_new) entry->second = imported_files(pid);
  return entry->second ? std::optional(entry->second->contains(path)) : std::nullopt;
}

// A server's master process may be much older than a deployment, and fork new workers after it. Those workers have the
// new text if they imported the file and the master did not. Code that was loaded other than by an import leaves no
// such evidence, so it counts as changed.
bool LoadTimes::may_predate(const std::string& path, platform::SourceFiles::Time written) {
  const auto is_before = [&](auto start) { return start + kTimeToFirstLoad < written; };
  if (last_start_ && is_before(*last_start_)) return true;
  bool has_older = false;
  for (const auto& [pid, start] : starts_) {
    if (is_before(start) && has_imported(pid, path).value_or(true)) return true;
    has_older = has_older || is_before(start);
  }
  return has_older && std::none_of(starts_.begin(), starts_.end(),
                                   [&](const auto& next) { return has_imported(next.first, path).value_or(false); });
}

}  // namespace pystack
