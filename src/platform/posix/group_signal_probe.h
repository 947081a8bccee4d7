#pragma once

#include <sys/types.h>

#include "platform/posix/descriptor.h"

namespace pystack::platform {

// Tells a signal sent to our whole process group, which a launched command has got as well, from one sent to us
// alone, which we must pass on. Nothing in a signal says which it was, so an idle child of ours in the group is asked
// whether it got one too. It ends when we do.
class GroupSignalProbe {
 public:
  GroupSignalProbe();
  GroupSignalProbe(const GroupSignalProbe&) = delete;
  GroupSignalProbe& operator=(const GroupSignalProbe&) = delete;
  ~GroupSignalProbe();

  [[nodiscard]] bool also_got(int signal) const;

 private:
  Descriptor socket_;
  pid_t pid_ = -1;
};

}  // namespace pystack::platform
