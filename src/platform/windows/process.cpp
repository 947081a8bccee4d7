#include "platform/windows/process.h"

#include <fmt/format.h>
#include <psapi.h>
#include <winternl.h>

#include <array>

namespace pystack::platform {
namespace {

// Members that winternl.h leaves unnamed.
constexpr std::size_t kProgramBase = 0x10;    // PEB.ImageBaseAddress
constexpr std::size_t kCurrentFolder = 0x38;  // RTL_USER_PROCESS_PARAMETERS.CurrentDirectory

constexpr std::size_t kMaxRegions = 1 << 20;
constexpr DWORD kExecutable = PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;

// NOLINTNEXTLINE(performance-no-int-to-ptr): only the system looks at it.
void* remote(Address address) { return reinterpret_cast<void*>(address); }

// Translates the device that begins a kernel path, such as `\Device\HarddiskVolume3`, to its drive letter if it has
// one.
class Drives {
 public:
  Drives() {
    const DWORD present = GetLogicalDrives();
    for (wchar_t letter = L'A'; letter <= L'Z'; ++letter) {
      const std::wstring drive{letter, L':'};
      std::array<wchar_t, MAX_PATH> device{};
      if ((present >> (letter - L'A') & 1) != 0 && QueryDosDeviceW(drive.c_str(), device.data(), MAX_PATH) != 0)
        drives_.emplace_back(std::wstring(device.data()) + L'\\', drive);
    }
  }

  [[nodiscard]] std::wstring with_letter(std::wstring path) const {
    if (path.starts_with(LR"(\??\)")) return path.substr(4);  // As Wine has them.
    for (const auto& [device, drive] : drives_) {
      if (path.starts_with(device)) return path.replace(0, device.size() - 1, drive);
    }
    return path;
  }

 private:
  std::vector<std::pair<std::wstring, std::wstring>> drives_;
};

}  // namespace

Process::Process(Pid pid, Handle handle) : pid_(pid), handle_(std::move(handle)) {
  PROCESS_BASIC_INFORMATION facts{};
  NtQueryInformationProcess(handle_.get(), ProcessBasicInformation, &facts, sizeof facts, nullptr);
  environment_block_ = reinterpret_cast<Address>(facts.PebBaseAddress);
}

Read<Process> Process::open(Pid pid) {
  constexpr DWORD kRights = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE;
  const auto id = static_cast<DWORD>(pid);
  Handle handle(OpenProcess(kRights, FALSE, id));
  if (!handle && GetLastError() == ERROR_ACCESS_DENIED) {
    if (take_debug_privilege()) handle.reset(OpenProcess(kRights, FALSE, id));
    if (!handle) return fail(Fault::Denied);
  }
  // Windows ignores the two lowest bits of an id.
  if (!handle || GetProcessId(handle.get()) != pid || is_signalled(handle)) return fail(Fault::ProcessGone);
  return Process(pid, std::move(handle));
}

// When a process exits, the exit code is set before its memory is freed, and its handle is signalled only afterwards.
bool Process::has_ended() const {
  DWORD status = STILL_ACTIVE;
  GetExitCodeProcess(handle(), &status);
  return status != STILL_ACTIVE || is_signalled(handle_);
}

Read<void> Process::read(std::span<ReadRequest> requests) const {
  bool has_all = true;
  for (ReadRequest& request : requests) {
    const auto& [address, into, filled] = request;
    request.filled = into.empty() || ReadProcessMemory(handle(), remote(address), into.data(), into.size(), nullptr);
    has_all = has_all && filled;
  }
  if (!has_all && has_ended()) return fail(Fault::ProcessGone);
  return {};
}

Address Process::word(Address address) const {
  Address value = 0;
  return ReadProcessMemory(handle(), remote(address), &value, sizeof value, nullptr) ? value : 0;
}

std::wstring Process::parameter(std::size_t offset) const {
  const Address string = word(environment_block_ + offsetof(PEB, ProcessParameters)) + offset;
  std::wstring text(static_cast<USHORT>(word(string)) / sizeof(wchar_t), L'\0');
  const Address letters = word(string + offsetof(UNICODE_STRING, Buffer));
  if (!ReadProcessMemory(handle(), remote(letters), text.data(), text.size() * sizeof(wchar_t), nullptr)) text.clear();
  return text;
}

std::string Process::command_line() const {
  return narrow(parameter(offsetof(RTL_USER_PROCESS_PARAMETERS, CommandLine)));
}

std::wstring Process::current_folder() const { return parameter(kCurrentFolder); }

std::wstring Process::program() const {
  return path_from(
      [&](wchar_t* path, DWORD size) { return QueryFullProcessImageNameW(handle(), 0, path, &size) ? size : 0; });
}

// Uses VirtualQueryEx, because the loader's list of modules does not exist yet in a process that is starting.
Read<std::vector<Mapping>> Process::mappings() const {
  const Address program_base = word(environment_block_ + kProgramBase);
  std::vector<Mapping> found;
  const Drives drives;
  Mapping image;
  MEMORY_BASIC_INFORMATION region{};
  Address start = 0;
  for (std::size_t count = 0; count < kMaxRegions && VirtualQueryEx(handle(), remote(start), &region, sizeof region);
       ++count, start += region.RegionSize) {
    if (region.State != MEM_COMMIT) continue;
    const bool is_image = region.Type == MEM_IMAGE;
    const auto base = reinterpret_cast<Address>(region.AllocationBase);
    if (is_image && base != image.start) {
      image.start = base;
      image.path = narrow(drives.with_letter(path_from(
          [&](wchar_t* path, DWORD size) { return GetMappedFileNameW(handle(), remote(base), path, size); })));
      image.file = std::hash<std::string>()(image.path) | 1;
      image.is_program = base == program_base;
    }
    const bool holds_code = (region.Protect & kExecutable) != 0;
    if (!holds_code && !(is_image && base == start)) continue;
    Mapping& mapping = found.emplace_back(is_image ? image : Mapping());
    mapping.start = start;
    mapping.end = start + region.RegionSize;
    mapping.offset = is_image ? start - base : 0;
    mapping.holds_code = holds_code;
  }
  if (has_ended()) return fail(Fault::ProcessGone);
  return found;
}

bool take_debug_privilege() {
  HANDLE token = nullptr;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &token)) return false;
  const Handle owner(token);
  TOKEN_PRIVILEGES wanted{1, {{{}, SE_PRIVILEGE_ENABLED}}};
  return LookupPrivilegeValueW(nullptr, L"SeDebugPrivilege", &wanted.Privileges[0].Luid) &&
         AdjustTokenPrivileges(token, FALSE, &wanted, 0, nullptr, nullptr) && GetLastError() == ERROR_SUCCESS;
}

std::string explain_denial(Pid pid) {
  return fmt::format(take_debug_privilege()
                         ? fmt::runtime("Windows lets not even an administrator read process {}: it is protected, or "
                                        "security software shields it. Have that software exempt pystack-sample.")
                         : fmt::runtime("process {} is another user's, or runs elevated. Run pystack-sample in a "
                                        "terminal that was started with \"Run as administrator\"."),
                     pid);
}

}  // namespace pystack::platform
