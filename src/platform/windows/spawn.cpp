#include "platform/windows/spawn.h"

#include <fmt/format.h>

#include <map>

namespace pystack::platform {
namespace {

// Variable names are case-insensitive, and CreateProcessW wants the environment block sorted by name.
std::wstring environment_with(const std::vector<std::string>& variables) {
  std::map<std::wstring, std::wstring> sorted;
  const auto add = [&](const std::wstring& variable) {
    std::wstring name = variable.substr(0, variable.find(L'=', 1));
    LCMapStringW(LOCALE_INVARIANT, LCMAP_UPPERCASE, variable.data(), static_cast<int>(name.size()), name.data(),
                 static_cast<int>(name.size()));
    sorted[name] = variable;
  };
  wchar_t* ours = GetEnvironmentStringsW();
  for (const wchar_t* next = ours; *next != L'\0'; next += std::wstring_view(next).size() + 1) add(next);
  FreeEnvironmentStringsW(ours);
  for (const std::string& variable : variables) add(wide(variable));
  std::wstring block;
  for (const auto& [name, variable] : sorted) block.append(variable).push_back(L'\0');
  return block;
}

}  // namespace

tl::expected<Spawned, DWORD> Spawn::start() const {
  STARTUPINFOEXW startup{};
  startup.StartupInfo.cb = sizeof startup;
  std::vector<HANDLE> handles = inherited;
  std::vector<Handle> copies;
  const auto pass = [&](HANDLE stream) {
    HANDLE copy = stream == INVALID_HANDLE_VALUE ? nullptr : copies.emplace_back(duplicate(stream, true)).get();
    return copy != nullptr ? handles.emplace_back(copy) : nullptr;
  };
  if (streams) {
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    startup.StartupInfo.hStdInput = pass((*streams)[0]);
    startup.StartupInfo.hStdOutput = pass((*streams)[1]);
    startup.StartupInfo.hStdError = pass((*streams)[2]);
  }

  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> attributes(size);
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());
  if (!InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size)) {
    return tl::make_unexpected(GetLastError());
  }
  std::wstring line = wide(command_line);
  std::wstring environment = environment_with(variables);
  PROCESS_INFORMATION made{};
  const bool started =
      (handles.empty() || UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                                    static_cast<void*>(handles.data()), handles.size() * sizeof(HANDLE),
                                                    nullptr, nullptr)) &&
      CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, !handles.empty(),
                     flags | EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT,
                     variables.empty() ? nullptr : environment.data(), nullptr, &startup.StartupInfo, &made);
  const DWORD error = GetLastError();
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (!started) return tl::make_unexpected(error);
  return Spawned{Handle(made.hProcess), Handle(made.hThread), made.dwProcessId};
}

Spawn cmd_exe(std::string_view line, std::string_view switches) {
  Spawn spawn;
  spawn.program = path_from(GetSystemDirectoryW) + L"\\cmd.exe";
  spawn.command_line = fmt::format("cmd.exe {} /d /s /c \"{}\"", switches, line);
  return spawn;
}

}  // namespace pystack::platform
