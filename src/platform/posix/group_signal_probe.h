#pragma once

#include <sys/types.h>

#include "platform/posix/descriptor.h"

namespace pystack::platform {

// Distinguishes a signal sent to our whole process group, which a launched command has received too, from one sent to
// us alone, which we must forward. `siginfo_t` does not say which it was. So the probe forks an idle child into our
// group, and asks it over a socket whether it received the signal as well. The child exits when we do.
class GroupSignalProbe {
 public:
  GroupSignalProbe();
  GroupSignalProbe(const GroupSignalProbe&) = delete;
  GroupSignalProbe& operator=(const GroupSignalProbe&) = delete;
  ~GroupSignalProbe();

  // Whether `signal` reached the child too, and so went to the group. This consumes the child's pending signal.
  [[nodiscard]] bool has_received(int signal) const;

 private:
  Descriptor socket_;
  pid_t pid_ = -1;
};

}  // namespace pystack::platform
