#pragma once

#include <optional>

#include "platform/windows/system.h"
#include "platform/windows/watchdog.h"

namespace pystack::platform {

// Suspends a thread for the lifetime of this object, but only if something will resume it should we be killed. From
// Windows 11 and Server 2022 on, the kernel does: it undoes a thread state-change object's suspension when the object's
// last handle is closed. On older systems, the watchdog does.
class Suspension {
 public:
  // The rights that the thread's handle needs. NtCreateThreadStateChange requires THREAD_SET_INFORMATION, although we
  // set nothing.
  static constexpr DWORD kRights = THREAD_SUSPEND_RESUME | THREAD_SET_INFORMATION;

  // Does the slow setup, such as starting the watchdog, ahead of a pause. Returns false if no thread can be suspended.
  static bool prepare();

  // The handle must outlive this.
  Suspension(DWORD pid, DWORD tid, HANDLE thread);
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;
  ~Suspension();

  [[nodiscard]] bool holds() const { return holds_; }

 private:
  HANDLE thread_;
  Handle state_change_;
  std::optional<WatchdogEntry> watchdog_entry_;
  bool holds_ = false;
};

}  // namespace pystack::platform
