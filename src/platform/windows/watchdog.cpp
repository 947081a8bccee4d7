#include "platform/windows/watchdog.h"

#include <fmt/format.h>

#include <array>
#include <sstream>

#include "base/integer_map.h"
#include "platform/windows/process.h"
#include "platform/windows/spawn.h"

namespace pystack::platform {
namespace {

// Each slot is 0, or a pid in the high half and a thread id in the low half.
using Notes = std::array<std::atomic<std::uint64_t>, 4096>;
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

// The watchdog's whole command line is this word and three handles.
constexpr std::string_view kRole = "pystack-sample-watchdog";

constexpr DWORD kStartMilliseconds = 10'000;

std::atomic<bool> is_enabled;

Notes* view_of(HANDLE memory) { return static_cast<Notes*>(MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, 0)); }

// The watchdog's main function. A process handle is signalled only when its last thread has ended, so the sampler
// cannot suspend another thread after we read the list.
bool watch(HANDLE sampler, HANDLE memory, HANDLE ready) {
  const Notes* notes = view_of(memory);
  take_debug_privilege();
  if (notes == nullptr || !SetEvent(ready) || WaitForSingleObject(sampler, INFINITE) != WAIT_OBJECT_0) return false;
  for (const std::uint64_t note : *notes) {
    if (note == 0) continue;
    const Handle thread(OpenThread(THREAD_SUSPEND_RESUME | THREAD_QUERY_INFORMATION, FALSE, static_cast<DWORD>(note)));
    if (thread && GetProcessIdOfThread(thread.get()) == note >> 32) ResumeThread(thread.get());
  }
  return true;
}

struct Watchdog {
  Handle process;
  Notes* notes = nullptr;
};

Watchdog start_watchdog() {
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  const Handle self(OpenProcess(SYNCHRONIZE, TRUE, GetCurrentProcessId()));
  const Handle memory(CreateFileMappingW(INVALID_HANDLE_VALUE, &inherited, PAGE_READWRITE, 0, sizeof(Notes), nullptr));
  const Handle ready(CreateEventW(&inherited, TRUE, FALSE, nullptr));
  if (!is_enabled || !self || !memory || !ready) return {};

  Spawn spawn;
  spawn.program = path_from([](wchar_t* path, DWORD size) { return GetModuleFileNameW(nullptr, path, size); });
  spawn.inherited = {self.get(), memory.get(), ready.get()};
  spawn.command_line = kRole;
  for (HANDLE handle : spawn.inherited) spawn.command_line += fmt::format(" {}", HandleToLong(handle));
  // Closing our console or ending our job object must not kill the watchdog too. A job may forbid breaking away.
  spawn.flags = DETACHED_PROCESS | CREATE_BREAKAWAY_FROM_JOB;
  tl::expected<Spawned, DWORD> watchdog = spawn.start();
  spawn.flags = DETACHED_PROCESS;
  if (!watchdog) watchdog = spawn.start();
  if (!watchdog) return {};

  const std::array events{ready.get(), watchdog->process.get()};
  if (WaitForMultipleObjects(2, events.data(), FALSE, kStartMilliseconds) != WAIT_OBJECT_0) return {};
  return {std::move(watchdog->process), view_of(memory.get())};
}

const Watchdog& watchdog() {
  static const Watchdog one = start_watchdog();
  return one;
}

}  // namespace

void enable_watchdog() {
  is_enabled = true;
  std::istringstream words(narrow(GetCommandLineW()));
  std::string role;
  LONG sampler = 0;
  LONG memory = 0;
  LONG ready = 0;
  if (!(words >> role >> sampler >> memory >> ready) || role != kRole) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is a number.
  ExitProcess(watch(LongToHandle(sampler), LongToHandle(memory), LongToHandle(ready)) ? 0 : 1);
}

bool has_watchdog() { return watchdog().notes != nullptr && !is_signalled(watchdog().process); }

WatchdogEntry::WatchdogEntry(std::uint32_t pid, std::uint32_t tid) {
  for (std::atomic<std::uint64_t>& slot : *watchdog().notes) {
    if (std::uint64_t empty = 0; !slot.compare_exchange_strong(empty, pair_key(pid, tid))) continue;
    slot_ = &slot;
    return;
  }
}

WatchdogEntry::~WatchdogEntry() {
  if (slot_ != nullptr) *slot_ = 0;
}

}  // namespace pystack::platform
