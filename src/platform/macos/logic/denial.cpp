#include "platform/macos/logic/denial.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/source_path.h"

namespace pystack::platform::macos {
namespace {

constexpr std::string_view kOtherPython = "Run the program on a Python from Homebrew, conda-forge, uv or pyenv";

constexpr std::size_t kMaxRegions = 1 << 20;

std::vector<std::string> mapped_paths(Kernel& kernel, Pid pid) {
  std::vector<std::string> paths;
  Address next = 0;
  for (std::size_t count = 0; count < kMaxRegions; ++count) {
    std::optional<MappedRegion> region = kernel.mapping_from(pid, next);
    if (!region || region->end <= next) break;
    next = region->end;
    if (!region->path.empty()) paths.push_back(std::move(region->path));
  }
  return paths;
}

// Matches a framework's `Python`, `libpython3.14.dylib`, and extensions such as `math.cpython-314-darwin.so`.
bool names_python(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.find("python") != std::string_view::npos || name.find("Python") != std::string_view::npos;
}

// python.org's installer puts the program in Python.framework or, if free-threaded, in PythonT.framework.
bool is_from_python_org(Kernel& kernel, Pid pid) {
  const std::vector<std::string> files = mapped_paths(kernel, pid);
  return std::any_of(files.begin(), files.end(), [](const std::string& path) {
    return path.starts_with("/Library/Frameworks/Python") && path.find(".app/Contents/MacOS/") != std::string::npos;
  });
}

std::string cause(Kernel& kernel, Pid pid, std::uint32_t our_user) {
  const Signature signature = kernel.signature_of(pid).value_or(Signature{});
  if (signature.is_apples && !signature.allows_debuggers) {
    return fmt::format("it is part of macOS, and System Integrity Protection closes it even to root.\n  {}.",
                       kOtherPython);
  }
  if (signature.is_hardened && !signature.allows_debuggers) {
    return fmt::format(
        "it is {}signed with the hardened runtime and without the entitlement com.apple.security.get-task-allow, so "
        "System Integrity Protection closes it even to root.\n  {},\n  or sign a copy of its program with that "
        "entitlement. Then run pystack-sample with sudo.",
        is_from_python_org(kernel, pid) ? "python.org's build of Python, which is " : "", kOtherPython);
  }
  if (our_user == 0) {
    return fmt::format(
        "macOS refuses even root. System Integrity Protection does so for restricted programs, and a sandbox around "
        "pystack-sample does so for all.\n  {}, and pystack-sample outside any sandbox.",
        kOtherPython);
  }
  if (const std::optional<ProcessFacts> facts = kernel.facts_of(pid); facts && facts->user != our_user) {
    return fmt::format("it belongs to user {}, and we are user {}.\n  Run pystack-sample with sudo.", facts->user,
                       our_user);
  }
  return "macOS lets only root and debuggers read a process, even one that we start.\n"
         "  Run pystack-sample with sudo. A command that it starts still runs as you.\n"
         "  Or sign pystack-sample with the entitlement com.apple.security.cs.debugger, and the Python with "
         "com.apple.security.get-task-allow.";
}

}  // namespace

std::string explain_denial(Kernel& kernel, Pid pid, std::uint32_t our_user) {
  return fmt::format("not allowed to read process {}: {}", pid, cause(kernel, pid, our_user));
}

std::string explain_silence(Pid pid) {
  return fmt::format(
      "not allowed to read process {}: macOS has not answered our request. It may be asking for a password in a "
      "dialog, which it cannot show over ssh.\n  Run pystack-sample with sudo, or answer the dialog and run it again.",
      pid);
}

bool is_closed_and_not_python(Kernel& kernel, Pid pid) {
  const std::optional<ProcessFacts> facts = kernel.facts_of(pid);
  const Signature signature = kernel.signature_of(pid).value_or(Signature{});
  if (!facts || signature.allows_debuggers || !(signature.is_apples || signature.is_hardened)) return false;
  if (names_python(facts->name)) return false;
  const std::vector<std::string> files = mapped_paths(kernel, pid);
  // If we may not list the mapped files, as for sudo itself, the name alone is trusted only for Apple's own programs.
  return files.empty() ? signature.is_apples : std::none_of(files.begin(), files.end(), names_python);
}

}  // namespace pystack::platform::macos
