#include "platform/windows/suspension.h"

namespace pystack::platform {
namespace {

struct StateChanges {
  using Create = LONG NTAPI(HANDLE* made, ACCESS_MASK, void* attributes, HANDLE thread, ULONG64 reserved);
  using Change = LONG NTAPI(HANDLE made, HANDLE thread, ULONG kind, void* more, SIZE_T size, ULONG64 reserved);
  static constexpr ULONG kSuspend = 0;
  static constexpr ULONG kResume = 1;

  Create* create = system_function<Create>(L"ntdll.dll", "NtCreateThreadStateChange");
  Change* change = system_function<Change>(L"ntdll.dll", "NtChangeThreadState");

  [[nodiscard]] bool exist() const { return create != nullptr && change != nullptr; }
};

const StateChanges& state_changes() {
  static const StateChanges functions;
  return functions;
}

}  // namespace

bool Suspension::prepare() { return state_changes().exist() || has_watchdog(); }

Suspension::Suspension(DWORD pid, DWORD tid, HANDLE thread) : thread_(thread) {
  const StateChanges& kernel = state_changes();
  if (HANDLE made = nullptr; kernel.exist() && kernel.create(&made, MAXIMUM_ALLOWED, nullptr, thread, 0) == 0) {
    state_change_.reset(made);
    holds_ = kernel.change(made, thread, StateChanges::kSuspend, nullptr, 0, 0) == 0;
  } else if (!kernel.exist() && has_watchdog() && watchdog_entry_.emplace(pid, tid).is_listed()) {
    holds_ = SuspendThread(thread) != static_cast<DWORD>(-1);
  }
}

Suspension::~Suspension() {
  if (!holds_) return;
  if (state_change_) {
    state_changes().change(state_change_.get(), thread_, StateChanges::kResume, nullptr, 0, 0);
  } else {
    ResumeThread(thread_);
  }
}

}  // namespace pystack::platform
