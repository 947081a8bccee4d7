#pragma once

#include <atomic>
#include <cstdint>

// Windows does not resume a thread when the process that suspended it dies. The watchdog is a second process of this
// program. It waits for us to exit, and then resumes the threads that we have listed in shared memory.
namespace pystack::platform {

// Call this at the start of a program that can serve as its own watchdog. In the watchdog process it does not return.
void enable_watchdog();

// Starts the watchdog on the first call. Returns false if `enable_watchdog` was not called, or if the watchdog has been
// killed. It is not restarted then, since whoever killed it may kill us next.
bool has_watchdog();

// Lists a thread with the watchdog. It must outlive the suspension, and requires that `has_watchdog` returned true.
class WatchdogEntry {
 public:
  WatchdogEntry(std::uint32_t pid, std::uint32_t tid);
  WatchdogEntry(const WatchdogEntry&) = delete;
  WatchdogEntry& operator=(const WatchdogEntry&) = delete;
  ~WatchdogEntry();

  // False if the shared list was full.
  [[nodiscard]] bool is_listed() const { return slot_ != nullptr; }

 private:
  std::atomic<std::uint64_t>* slot_ = nullptr;
};

}  // namespace pystack::platform
