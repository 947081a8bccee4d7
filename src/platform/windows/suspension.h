#pragma once

#include <optional>

#include "platform/windows/keeper.h"
#include "platform/windows/system.h"

namespace pystack::platform {

// Holds a thread still for as long as this lives, and only if something will resume it should we be killed. From
// Windows 11 and Server 2022 on, that is the kernel, which undoes the work of a state-change object when its last
// handle is closed. Before, it is the keeper.
class Suspension {
 public:
  // What the thread's handle needs. The kernel asks for the right to set information of one who makes a state-change
  // object. Nothing is set.
  static constexpr DWORD kRights = THREAD_SUSPEND_RESUME | THREAD_SET_INFORMATION;

  // Does what takes long. False if no thread can be suspended.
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
  std::optional<KeeperNote> note_;
  bool holds_ = false;
};

}  // namespace pystack::platform
