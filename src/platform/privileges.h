#pragma once

#include <cstdint>

#include "base/result.h"

// Privileges that come from how the program's file is installed, and that its caller does not have.
namespace pystack::platform {

// Call this before anything else. Fails if we run setuid or setgid. On Linux it permanently drops all file capabilities
// except those needed to read a process.
Result<void> limit_privileges();

// Sets this thread's effective capabilities, as a bit mask, and returns the previous mask. Does nothing unless we have
// file capabilities: those inherited from the caller, such as root's, are the caller's to use.
std::uint64_t exchange_file_capabilities(std::uint64_t effective);

// Disables our file capabilities for its lifetime, in this thread and in threads started meanwhile.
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
