#pragma once

#include <cstdint>

#include "base/result.h"

// Privileges that come from how the program's file is installed, and that its caller does not have.
namespace pystack::platform {

// To be called before anything else. Fails if we run setuid or setgid. Of Linux's file capabilities, it gives up for
// good all but those that serve to read a process.
Result<void> limit_privileges();

// Sets which file capabilities are in effect for this thread, as a mask, and gives what that was. It does nothing if we
// have none: the capabilities that the caller has handed down, as root does, are the caller's to use.
std::uint64_t exchange_file_capabilities(std::uint64_t effective);

// While it lives, this thread and those that it starts have only the caller's rights.
class WithoutFileCapabilities {
 public:
  WithoutFileCapabilities() = default;
  WithoutFileCapabilities(const WithoutFileCapabilities&) = delete;
  WithoutFileCapabilities& operator=(const WithoutFileCapabilities&) = delete;
  ~WithoutFileCapabilities() { exchange_file_capabilities(before_); }

 private:
  std::uint64_t before_ = exchange_file_capabilities(0);
};

}  // namespace pystack::platform
