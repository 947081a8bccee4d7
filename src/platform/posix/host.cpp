#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "platform/kernel_views.h"
#include "platform/platform.h"
#include "platform/posix/descriptor.h"
#include "platform/posix/sudo.h"

namespace pystack::platform {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Pid own_pid() { return getpid(); }

Result<std::function<void()>> ready_notifier(int descriptor) {
  const int flags = fcntl(descriptor, F_GETFL);
  if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
    return fail(ErrorKind::Usage, fmt::format("descriptor {} is not open for writing", descriptor));
  // A copy, since stdout may be redirected later.
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (descriptor > STDERR_FILENO) close(descriptor);
  return [copy] {
    [[maybe_unused]] const ssize_t written = write(copy, "ready\n", 6);
    close(copy);
  };
}

Result<bool> create_folder(const std::string& path) {
  if (mkdir(path.c_str(), 0777) != 0) {
    if (errno == EEXIST) return false;
    return fail(ErrorKind::File, fmt::format("cannot create the folder {}: {}. Name another with -o.", printable(path),
                                             std::strerror(errno)));
  }
  // Whoever may write to the parent could have put a link in its place by now.
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  const std::optional<User> owner = sudo_caller();
  [[maybe_unused]] const bool owned = owner && folder && fchown(folder.get(), owner->uid, owner->gid) == 0;
  return true;
}

}  // namespace pystack::platform
