#pragma once

#include <string>
#include <vector>

#include "platform/windows/system.h"
#include "target/native_view.h"
#include "target/target.h"

namespace pystack::platform {

// A handle to another process, with only the rights needed to read it. While it is open, the pid cannot be reused.
class Process {
 public:
  // Fails with ProcessGone or Denied.
  static Read<Process> open(Pid pid);

  [[nodiscard]] Pid pid() const { return pid_; }
  [[nodiscard]] HANDLE handle() const { return handle_.get(); }
  [[nodiscard]] bool has_ended() const;

  // As `Target::read`.
  [[nodiscard]] Read<void> read(std::span<ReadRequest> requests) const;

  // These are empty if they cannot be read.
  [[nodiscard]] std::string command_line() const;
  [[nodiscard]] std::wstring current_folder() const;
  [[nodiscard]] std::wstring program() const;

  // As `NativeView::mappings`.
  [[nodiscard]] Read<std::vector<Mapping>> mappings() const;

 private:
  Process(Pid pid, Handle handle);

  [[nodiscard]] Address word(Address address) const;
  [[nodiscard]] std::wstring parameter(std::size_t offset) const;

  Pid pid_;
  Handle handle_;
  Address environment_block_ = 0;  // The PEB.
};

// Enables SeDebugPrivilege, which lets an administrator open other users' processes and threads. False for anyone else.
bool take_debug_privilege();

std::string explain_denial(Pid pid);

}  // namespace pystack::platform
