#include "platform/posix/setuid.h"

#include <fmt/format.h>
#include <unistd.h>

namespace pystack::platform {

Result<void> refuse_setuid(std::string_view safe_ways) {
  const bool is_setuid = geteuid() != getuid();
  if (!is_setuid && getegid() == getgid()) return {};
  return fail(ErrorKind::Denied,
              fmt::format("pystack-sample does not run setuid or setgid: its caller could run any command and "
                          "overwrite any file as {} {}. Clear the bit with `chmod ug-s FILE`. {}",
                          is_setuid ? "user" : "group", is_setuid ? geteuid() : getegid(), safe_ways));
}

}  // namespace pystack::platform
