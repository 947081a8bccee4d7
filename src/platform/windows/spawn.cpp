#include "platform/windows/spawn.h"

#include <map>

namespace pystack::platform {
namespace {

// Backslashes stand for themselves, except before a quote.
std::string quoted(const std::string& argument) {
  if (!argument.empty() && argument.find_first_of(" \t\n\v\"") == std::string::npos) return argument;
  std::string text = "\"";
  std::size_t backslashes = 0;
  for (const char letter : argument) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

// Names know no case, and the block is sorted by them.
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
      CreateProcessW(program.empty() ? nullptr : program.c_str(), line.data(), nullptr, nullptr, !handles.empty(),
                     flags | EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT,
                     variables.empty() ? nullptr : environment.data(), nullptr, &startup.StartupInfo, &made);
  const DWORD error = GetLastError();
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (!started) return tl::make_unexpected(error);
  return Spawned{Handle(made.hProcess), Handle(made.hThread), made.dwProcessId};
}

std::string join_arguments(const std::vector<std::string>& arguments) {
  std::string line;
  for (const std::string& argument : arguments) line += (line.empty() ? "" : " ") + quoted(argument);
  return line;
}

}  // namespace pystack::platform
