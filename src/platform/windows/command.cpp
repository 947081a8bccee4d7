#include "platform/windows/command.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace pystack::platform {
namespace {

// Splits a variable such as PATH at semicolons outside quotes, and drops empty entries.
std::vector<std::wstring> entries_of(const wchar_t* variable) {
  std::vector<std::wstring> entries(1);
  bool is_quoted = false;
  const auto read = [&](wchar_t* text, DWORD size) { return GetEnvironmentVariableW(variable, text, size); };
  for (const wchar_t letter : path_from(read)) {
    if (letter == L'"') {
      is_quoted = !is_quoted;
    } else if (letter == L';' && !is_quoted) {
      entries.emplace_back();
    } else {
      entries.back() += letter;
    }
  }
  std::erase(entries, L"");
  return entries;
}

bool has_extension(const std::wstring& path, const std::wstring& extension) {
  return path.size() >= extension.size() &&
         CompareStringOrdinal(&path[path.size() - extension.size()], -1, extension.c_str(), -1, TRUE) == CSTR_EQUAL;
}

// The full path, without the dots and spaces at its end that Windows ignores. Empty if no file is there.
std::wstring file_at(const std::wstring& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) return {};
  return path_from([&](wchar_t* full, DWORD size) { return GetFullPathNameW(path.c_str(), size, full, nullptr); });
}

// We search ourselves, because CreateProcessW would try our own folder and the working folder first, and only for .exe.
std::wstring find_program(const std::wstring& name) {
  std::vector<std::wstring> extensions = entries_of(L"PATHEXT");
  if (extensions.empty()) extensions = {L".com", L".exe", L".bat", L".cmd"};
  const bool is_path = name.find_first_of(L"\\/:") != std::wstring::npos;
  const auto is_its = [&](const std::wstring& extension) { return has_extension(name, extension); };
  if (is_its(L".exe") || std::any_of(extensions.begin(), extensions.end(), is_its)) {
    extensions.emplace(extensions.begin());
  } else if (is_path) {
    // Only an explicit path may lack a known extension. On PATH, pyenv has a shell script `python` beside python.bat.
    extensions.emplace_back();
  }

  for (std::wstring stem : is_path ? std::vector<std::wstring>(1) : entries_of(L"PATH")) {
    stem.append(is_path ? L"" : L"\\").append(name);
    for (const std::wstring& extension : extensions) {
      if (std::wstring file = file_at(stem + extension); !file.empty()) return file;
    }
  }
  return {};
}

// The C runtime treats backslashes literally, except before a quote. Within quotes, it reads both `\"` and `""` as one
// quote.
std::string in_quotes(std::string_view argument, char escape) {
  std::string text = "\"";
  std::size_t backslashes = 0;
  for (const char letter : argument) {
    if (letter == '"') text.append(backslashes, '\\') += escape;
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

std::string for_program(const std::string& argument) {
  const bool is_plain = !argument.empty() && argument.find_first_of(" \t\n\v\"") == std::string::npos;
  return is_plain ? argument : in_quotes(argument, '\\');
}

// cmd.exe interprets `&`, `|`, `<`, `>` and `^` outside quotes, and takes `\"` for the closing quote. So use `""`.
std::string for_batch_file(const std::string& argument) {
  const auto is_plain = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ||
           std::string_view("+-./:@\\_").find(letter) != std::string_view::npos;
  };
  return !argument.empty() && std::all_of(argument.begin(), argument.end(), is_plain) ? argument
                                                                                      : in_quotes(argument, '"');
}

std::string joined(const std::vector<std::string>& arguments, std::string (*quote)(const std::string&)) {
  std::string line;
  for (const std::string& argument : arguments) line += (line.empty() ? "" : " ") + quote(argument);
  return line;
}

// We start cmd.exe ourselves. CreateProcessW would do so too, but without quoting the arguments for cmd.exe.
Result<Spawn> spawn_for_batch_file(const std::string& path, std::vector<std::string> command) {
  command[0] = path;
  const std::string line = joined(command, for_batch_file);
  // Even within quotes, cmd.exe ends the command at a line break, and expands `%NAME%`.
  if (line.find_first_of("\r\n%") != std::string::npos) {
    return fail(
        ErrorKind::CommandNotRunnable,
        fmt::format("cannot run {}: it is a batch file, and cmd.exe would act on a percent sign or a line break in "
                    "the command. Name the program that it starts instead.",
                    printable(path)));
  }
  return cmd_exe(line, "/v:off");  // Turns off delayed expansion of `!NAME!`.
}

}  // namespace

Result<Spawn> spawn_for(const std::vector<std::string>& command) {
  Spawn spawn;
  spawn.program = find_program(wide(command[0]));
  if (spawn.program.empty()) {
    return fail(ErrorKind::CommandNotFound,
                fmt::format("cannot run {}: there is no such command. Check its name, PATH and PATHEXT. Write "
                            ".\\NAME for a program in the working folder.",
                            printable(command[0])));
  }
  if (has_extension(spawn.program, L".bat") || has_extension(spawn.program, L".cmd")) {
    return spawn_for_batch_file(narrow(spawn.program), command);
  }
  spawn.command_line = joined(command, for_program);
  return spawn;
}

}  // namespace pystack::platform
