#pragma once

#include <string>
#include <vector>

#include "platform/windows/system.h"
#include "target/native_view.h"
#include "target/target.h"

namespace pystack::platform {

// Another process, with the rights to read it and no more. While this lives, its id is given to no other.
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

// Lets an administrator open the processes and threads of other users from now on. False for anyone else.
bool take_debug_privilege();

std::string explain_denial(Pid pid);

}  // namespace pystack::platform
