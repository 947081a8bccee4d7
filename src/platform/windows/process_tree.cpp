#include <fmt/format.h>

#include "platform/windows/process.h"
// These need windows.h.
#include <psapi.h>
#include <tlhelp32.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>

#include "base/source_path.h"
#include "base/text.h"
#include "platform/platform.h"
#include "platform/windows/windows_target.h"

namespace pystack::platform {
namespace {

// A script's .exe starts its venv's python.exe, which starts the real one.
constexpr int kMaxLaunchers = 4;

struct Listed {
  Pid pid;
  Pid parent;
  std::string name;
};

// Oldest first.
std::vector<Listed> list_processes() {
  std::vector<Listed> all;
  const Handle snapshot = own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  PROCESSENTRY32W entry{};
  entry.dwSize = sizeof entry;
  for (BOOL more = Process32FirstW(snapshot.get(), &entry); more; more = Process32NextW(snapshot.get(), &entry)) {
    all.push_back({entry.th32ProcessID, entry.th32ParentProcessID, narrow(entry.szExeFile)});
  }
  return all;
}

// 0 if it cannot be told.
std::uint64_t time_of_birth(Pid pid) {
  const Handle process(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, static_cast<DWORD>(pid)));
  FILETIME birth{};
  FILETIME other{};
  GetProcessTimes(process.get(), &birth, &other, &other, &other);
  return std::uint64_t{birth.dwHighDateTime} << 32 | birth.dwLowDateTime;
}

// Windows gives each console program such a child.
bool is_console_host(const Listed& process) { return process.name == "conhost.exe"; }

// An orphan keeps its parent's pid, which a newer process may reuse. So a child must be younger than its parent.
std::vector<Listed> children_of(Pid pid) {
  std::vector<Listed> all = list_processes();
  const std::uint64_t birth = time_of_birth(pid);
  std::erase_if(all, [&](const Listed& next) {
    return next.parent != pid || next.pid == pid || is_console_host(next) || time_of_birth(next.pid) < birth;
  });
  return all;
}

// Whether the process is a venv's launcher or py.exe, and has not loaded a Python DLL itself.
bool is_launcher(Pid pid) {
  const Read<Process> process = Process::open(pid);
  if (!process) return false;
  const std::filesystem::path program = process->program();
  std::error_code ignored;
  if (program.filename() != "py.exe" && program.filename() != "pyw.exe" &&
      !exists(program.parent_path().parent_path() / "pyvenv.cfg", ignored)) {
    return false;
  }
  const Read<std::vector<Mapping>> mappings = process->mappings();
  return mappings && std::none_of(mappings->begin(), mappings->end(), [](const Mapping& mapping) {
           return !mapping.is_program && base_name(mapping.path).starts_with("python");
         });
}

std::string command_line_of(Pid pid) {
  const Read<Process> process = Process::open(pid);
  return process ? process->command_line() : std::string();
}

class WindowsProcessTree final : public ProcessTree {
 public:
  [[nodiscard]] Result<std::unique_ptr<Target>> open(Pid pid) const override { return open_process(pid); }

  [[nodiscard]] std::vector<Pid> children(Pid pid) const override {
    std::vector<Pid> ids;
    for (const Listed& child : children_of(pid)) ids.push_back(child.pid);
    return ids;
  }

  [[nodiscard]] Pid meant_by(Pid pid) const override {
    for (int count = 0; count < kMaxLaunchers && is_launcher(pid); ++count) {
      const std::vector<Listed> started = children_of(pid);
      if (started.size() != 1 || !started[0].name.starts_with("python")) break;
      pid = started[0].pid;
    }
    return pid;
  }

  [[nodiscard]] Result<std::vector<Pid>> matching(const std::string& pattern) const override {
    const std::vector<Listed> all = list_processes();
    std::vector<Pid> found;
    try {
      const std::regex compiled(pattern, std::regex::extended | std::regex::nosubs);
      for (const Listed& process : all) {
        const std::string line = command_line_of(process.pid);
        if (!line.empty() && std::regex_search(line, compiled)) found.push_back(process.pid);
      }
    } catch (const std::regex_error& error) {
      return fail(
          ErrorKind::Usage,
          fmt::format("{} is not an extended regular expression: {}. Escape what is meant literally with a backslash.",
                      printable(pattern), error.what()));
    }
    // The shell that started us has the pattern among its own arguments.
    Pid ancestor = GetCurrentProcessId();
    for (auto process = all.rbegin(); process != all.rend(); ++process) {
      if (process->pid != ancestor) continue;
      if (command_line_of(ancestor).find(pattern) != std::string::npos) std::erase(found, ancestor);
      ancestor = process->parent;
    }
    std::sort(found.begin(), found.end());
    return found;
  }

  [[nodiscard]] std::uint64_t image_signature(Pid pid) const override {
    const Read<Process> process = Process::open(pid);
    if (!process) return process.error() == Fault::Denied ? 1 : 0;
    HMODULE first = nullptr;
    DWORD size_of_list = 0;
    EnumProcessModulesEx(process->handle(), &first, sizeof(HMODULE), &size_of_list, LIST_MODULES_ALL);
    return std::uint64_t{size_of_list} + 1;
  }

  // This takes one snapshot of all processes, whereas `children` takes one for each parent.
  std::optional<std::vector<Birth>> births() override {
    std::set<std::pair<Pid, Pid>> now;
    std::vector<Birth> born;
    for (const Listed& process : list_processes()) {
      now.emplace(process.pid, process.parent);
      if (!seen_.contains({process.pid, process.parent}) && !is_console_host(process))
        born.push_back({process.pid, process.parent});
    }
    seen_.swap(now);
    return now.empty() ? std::nullopt : std::optional(born);
  }

 private:
  std::set<std::pair<Pid, Pid>> seen_;
};

}  // namespace

std::unique_ptr<ProcessTree> process_tree() { return std::make_unique<WindowsProcessTree>(); }

}  // namespace pystack::platform
