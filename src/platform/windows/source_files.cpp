#include "platform/source_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <io.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "platform/windows/process.h"

namespace pystack::platform {
namespace {

Handle open_to_read(const std::wstring& path, DWORD flags = 0) {
  // If a link leads to a named pipe, SECURITY_ANONYMOUS keeps its server from impersonating us.
  return own(CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                         OPEN_EXISTING, flags | SECURITY_SQOS_PRESENT | SECURITY_ANONYMOUS, nullptr));
}

std::wstring real_path_of(const Handle& file) {
  return path_from([&](wchar_t* path, DWORD size) { return GetFinalPathNameByHandleW(file.get(), path, size, 0); });
}

// A FILETIME counts tenths of a microsecond from 1601.
SourceFiles::Time time_from(std::int64_t file_time) {
  constexpr std::int64_t kEpoch = 116'444'736'000'000'000;
  return SourceFiles::Time(std::chrono::microseconds((std::max(file_time, kEpoch) - kEpoch) / 10));
}

SourceFiles::Time time_written(const Handle& file) {
  FILE_BASIC_INFO times{};
  GetFileInformationByHandleEx(file.get(), FileBasicInfo, &times, sizeof times);
  return time_from(
      std::min(times.ChangeTime.QuadPart, std::max(times.LastWriteTime.QuadPart, times.CreationTime.QuadPart)));
}

SourceFiles::Time start_time_of(const Process& process) {
  FILETIME start{};
  FILETIME other{};
  GetProcessTimes(process.handle(), &start, &other, &other, &other);
  return time_from(std::int64_t{start.dwHighDateTime} << 32 | start.dwLowDateTime);
}

std::optional<SourceFiles::Found> open_regular(const std::wstring& path) {
  Handle handle = path.find(L'\0') == std::wstring::npos ? open_to_read(path) : nullptr;
  if (!handle || GetFileType(handle.get()) != FILE_TYPE_DISK) return std::nullopt;
  std::string real_path = narrow(real_path_of(handle));
  const SourceFiles::Time written = time_written(handle);
  const int descriptor = _open_osfhandle(reinterpret_cast<std::intptr_t>(handle.get()), _O_RDONLY | _O_BINARY);
  if (descriptor < 0) return std::nullopt;
  std::ignore = handle.release();
  File file(_fdopen(descriptor, "rb"));
  if (file) return SourceFiles::Found{std::move(file), std::move(real_path), written};
  _close(descriptor);
  return std::nullopt;
}

// The target chooses the path. Opening a device may have side effects, and opening `\\host\share` would send our
// credentials to that host.
bool is_on_a_drive(const std::wstring& path) {
  const std::wstring full =
      path_from([&](wchar_t* text, DWORD size) { return GetFullPathNameW(path.c_str(), size, text, nullptr); });
  return full.size() > 2 && full[1] == L':';
}

std::optional<SourceFiles::Found> open_as(HANDLE user, const std::filesystem::path& path) {
  if (!is_on_a_drive(path.native()) || !ImpersonateLoggedOnUser(user)) return std::nullopt;
  const std::unique_ptr<void, void (*)(void*)> impersonation(user, [](void* /*user*/) { RevertToSelf(); });
  return open_regular(path.native());
}

// Tokens of one logon have the same user and the same drives.
LUID logon_of(HANDLE token) {
  TOKEN_STATISTICS facts;
  DWORD size = 0;
  return GetTokenInformation(token, TokenStatistics, &facts, sizeof facts, &size) ? facts.AuthenticationId : LUID();
}

}  // namespace

std::optional<SourceFiles> source_files_of(Pid pid) {
  const Read<Process> process = Process::open(pid);
  HANDLE token = nullptr;
  if (!process || !OpenProcessToken(process->handle(), TOKEN_QUERY | TOKEN_DUPLICATE, &token)) return std::nullopt;
  const std::shared_ptr<void> user = Handle(token);
  const std::filesystem::path folder = process->current_folder();
  const LUID logon = logon_of(token);
  return SourceFiles{fmt::format("{} {} {}", logon.HighPart, logon.LowPart, narrow(folder.native())),
                     [=](const std::string& path) { return open_as(user.get(), folder / wide(path)); },
                     {{pid, start_time_of(*process)}}};
}

Result<SourceFiles> source_files_under(const std::string& folder, const std::optional<Account>& /*account*/) {
  const Handle handle = open_to_read(wide(folder), FILE_FLAG_BACKUP_SEMANTICS);
  const DWORD error = handle ? ERROR_DIRECTORY : GetLastError();
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!GetFileInformationByHandle(handle.get(), &facts) || (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0) {
    return fail(ErrorKind::File,
                fmt::format("cannot look for source in {}: {}. Give --source the folder of a checkout.",
                            printable(folder), reason_for(error)));
  }
  std::wstring root = real_path_of(handle);
  if (!root.ends_with(L'\\')) root += L'\\';
  // The root begins with `\\?\`, after which no name stands for a device.
  return SourceFiles{folder, [=](const std::string& path) {
                       const std::filesystem::path inside = L"\\" + wide(path);
                       auto found = open_regular(root + inside.lexically_normal().relative_path().native());
                       return found && found->real_path.starts_with(narrow(root)) ? std::move(found) : std::nullopt;
                     }};
}

}  // namespace pystack::platform
