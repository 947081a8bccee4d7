#pragma once

#include <array>
#include <optional>
#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "platform/windows/system.h"

namespace pystack::platform {

struct Spawned {
  Handle process;
  Handle thread;
  DWORD pid = 0;
};

// A process to start. It inherits no handle but those named here.
struct Spawn {
  std::wstring program;  // Its path: nothing is searched for.
  std::string command_line;
  std::optional<std::array<HANDLE, 3>> streams;  // Its stdin, stdout and stderr. Each may be null.
  std::vector<HANDLE> inherited;                 // These must be inheritable.
  std::vector<std::string> variables;            // Each "NAME=value" overrides our environment.
  DWORD flags = 0;

  // Fails with the system's error.
  [[nodiscard]] tl::expected<Spawned, DWORD> start() const;
};

// Describes a run of the system's cmd.exe with this line and these extra switches.
Spawn cmd_exe(std::string_view line, std::string_view switches = "");

}  // namespace pystack::platform
