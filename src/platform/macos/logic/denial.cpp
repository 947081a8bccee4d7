#include "platform/macos/logic/denial.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace pystack::platform::macos {
namespace {

constexpr std::string_view kOtherPython = "Run the program on a Python from Homebrew, conda-forge, uv or pyenv";

std::string cause(const Signature& signature, std::uint32_t its_user, std::uint32_t our_user) {
  if (signature.is_apples && !signature.allows_debuggers) {
    return fmt::format("it is part of macOS, and System Integrity Protection closes it even to root.\n  {}.",
                       kOtherPython);
  }
  if (signature.is_hardened && !signature.allows_debuggers) {
    return fmt::format(
        "it is signed with the hardened runtime and without the entitlement com.apple.security.get-task-allow, so "
        "System Integrity Protection closes it even to root.\n  {},\n  or sign a copy of its program with that "
        "entitlement. Then run pystack-sample with sudo.",
        kOtherPython);
  }
  if (our_user == 0) {
    return fmt::format(
        "macOS refuses even root. System Integrity Protection does so for restricted programs, and a sandbox around "
        "pystack-sample does so for all.\n  {}, and pystack-sample outside any sandbox.",
        kOtherPython);
  }
  if (its_user != our_user) {
    return fmt::format("it belongs to user {}, and we are user {}.\n  Run pystack-sample with sudo.", its_user,
                       our_user);
  }
  return "macOS lets only root and debuggers read a process, even one that we start.\n"
         "  Run pystack-sample with sudo. A command that it starts still runs as you.\n"
         "  Or sign pystack-sample with the entitlement com.apple.security.cs.debugger, and the Python with "
         "com.apple.security.get-task-allow.";
}

}  // namespace

std::string explain_denial(Kernel& kernel, Pid pid, std::uint32_t our_user) {
  const std::optional<ProcessFacts> facts = kernel.facts_of(pid);
  return fmt::format("not allowed to read process {}: {}", pid,
                     cause(kernel.signature_of(pid).value_or(Signature{}), facts ? facts->user : our_user, our_user));
}

bool is_apples_launcher(Kernel& kernel, Pid pid) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"sh", "bash", "zsh", "dash", "ksh", "csh", "tcsh", "env", "sudo", "time", "xargs", "caffeinate", "login"});
  const std::optional<ProcessFacts> facts = kernel.facts_of(pid);
  return facts && std::find(kNames.begin(), kNames.end(), facts->name) != kNames.end() &&
         kernel.signature_of(pid).value_or(Signature{}).is_apples;
}

}  // namespace pystack::platform::macos
