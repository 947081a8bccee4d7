#include "platform/windows/threads.h"

#include <winternl.h>

#include <algorithm>
#include <array>

namespace pystack::platform {
namespace {

constexpr std::size_t kMaxThreads = 1 << 16;

// Whether the thread is running or ready to run. Returns nullopt if the system does not say, as under Wine.
std::optional<bool> is_scheduled(HANDLE thread) {
  constexpr ULONG kSystemThreadInformation = 40;
  enum State : ULONG { Ready = 1, Running = 2, Standby = 3, DeferredReady = 7 };
  using Query = NTSTATUS NTAPI(HANDLE, ULONG, void*, ULONG, ULONG*);
  static const auto query = system_function<Query>(L"ntdll.dll", "NtQueryInformationThread");
  SYSTEM_THREAD_INFORMATION facts{};
  if (query(thread, kSystemThreadInformation, &facts, sizeof facts, nullptr) != 0) return std::nullopt;
  const ULONG state = facts.ThreadState;
  return state == Ready || state == Running || state == Standby || state == DeferredReady;
}

}  // namespace

// Toolhelp would list every thread of the machine, which takes longer than a tick.
std::vector<Pid> Threads::list() {
  using GetNext = NTSTATUS NTAPI(HANDLE, HANDLE, ACCESS_MASK, ULONG, ULONG, HANDLE*);
  static const auto get_next = system_function<GetNext>(L"ntdll.dll", "NtGetNextThread");
  std::vector<Pid> ids;
  Handle thread;
  HANDLE next = nullptr;
  while (ids.size() < kMaxThreads &&
         get_next(process_.handle(), thread.get(), THREAD_QUERY_LIMITED_INFORMATION, 0, 0, &next) == 0) {
    thread.reset(next);
    ids.push_back(GetThreadId(next));
  }
  return ids;
}

HANDLE Threads::find(Pid tid) {
  auto known = open_.find(tid);
  if (known == open_.end()) {
    Handle thread(OpenThread(THREAD_QUERY_INFORMATION | SYNCHRONIZE, FALSE, static_cast<DWORD>(tid)));
    if (!thread || GetProcessIdOfThread(thread.get()) != process_.pid()) return nullptr;
    if (open_.size() >= next_sweep_) {
      std::erase_if(open_, [](const auto& entry) { return is_signalled(entry.second); });
      next_sweep_ = 2 * open_.size() + 16;
    }
    known = open_.emplace(tid, std::move(thread)).first;
  }
  return is_signalled(known->second) ? nullptr : known->second.get();
}

Handle Threads::open(Pid tid, DWORD rights) {
  return Handle(find(tid) != nullptr ? OpenThread(rights, FALSE, static_cast<DWORD>(tid)) : nullptr);
}

// Every system call goes through a stub in which `syscall` is followed by `ret`, so a blocked thread is between the
// two.
bool Threads::is_in_system_call(Pid tid) {
  constexpr std::array<std::uint8_t, 3> kCallAndReturn{0x0F, 0x05, 0xC3};
  const std::optional<cpu::Registers> registers = registers_of(open(tid, THREAD_GET_CONTEXT).get());
  if (!registers) return true;
  std::array<std::uint8_t, 3> code{};
  ReadRequest request{registers->pc() - 2, std::as_writable_bytes(std::span(code))};
  return process_.read({&request, 1}) && code == kCallAndReturn;
}

bool Threads::is_running(Pid tid) {
  HANDLE thread = find(tid);
  if (thread == nullptr) return false;
  const std::optional<bool> scheduled = is_scheduled(thread);
  return scheduled ? *scheduled : !is_in_system_call(tid);
}

std::optional<Duration> Threads::cpu_time_of(Pid tid) {
  FILETIME created{};
  FILETIME ended{};
  FILETIME in_kernel{};
  FILETIME in_user{};
  HANDLE thread = find(tid);
  if (thread == nullptr || !GetThreadTimes(thread, &created, &ended, &in_kernel, &in_user)) return std::nullopt;
  const auto length = [](const FILETIME& time) {
    return Duration(100) * static_cast<std::int64_t>(std::uint64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime);
  };
  return length(in_kernel) + length(in_user);
}

std::string Threads::name_of(Pid tid) {
  static const auto describe =
      system_function<HRESULT WINAPI(HANDLE, wchar_t**)>(L"kernelbase.dll", "GetThreadDescription");
  wchar_t* text = nullptr;
  if (describe == nullptr || FAILED(describe(find(tid), &text))) return {};
  std::string name = narrow(text);
  LocalFree(text);
  return name;
}

std::optional<cpu::Registers> registers_of(HANDLE thread) {
  CONTEXT context{};
  context.ContextFlags = CONTEXT_CONTROL;
  context.ContextFlags |= CONTEXT_INTEGER;
  if (!GetThreadContext(thread, &context)) return std::nullopt;
  cpu::Registers registers;
  unsigned number = 0;
  for (const DWORD64 value : {context.Rax, context.Rdx, context.Rcx, context.Rbx, context.Rsi, context.Rdi, context.Rbp,
                              context.Rsp, context.R8, context.R9, context.R10, context.R11, context.R12, context.R13,
                              context.R14, context.R15, context.Rip}) {
    registers.set(number++, value);
  }
  return registers;
}

}  // namespace pystack::platform
