#include "platform/file_access.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "platform/linux/descriptor.h"

namespace pystack::platform {
namespace {

// Such a descriptor only names a file, which is not opened.
constexpr int kOnlyName = O_PATH | O_CLOEXEC;

tl::unexpected<std::string> last_error() { return tl::make_unexpected(std::generic_category().message(errno)); }

Descriptor find(const std::string& root, const std::string& path) {
  if (root.empty()) return Descriptor(open(path.c_str(), kOnlyName));
  const Descriptor folder(open(root.c_str(), kOnlyName | O_DIRECTORY));
  if (!folder) return Descriptor();
  const open_how how{kOnlyName, 0, RESOLVE_IN_ROOT};
  Descriptor found(static_cast<int>(syscall(SYS_openat2, folder.get(), path.c_str(), &how, sizeof how)));
  // Linux before 5.6 lacks the call, and some seccomp filters refuse it.
  if (found || (errno != ENOSYS && errno != EPERM)) return found;
  return Descriptor(openat(folder.get(), ("./" + path).c_str(), kOnlyName));
}

FileAccess::Opened open_regular(const std::string& root, const std::string& path) {
  const Descriptor name = find(root, path);
  struct stat status {};
  if (!name || fstat(name.get(), &status) != 0) return last_error();
  if (S_ISDIR(status.st_mode)) return tl::make_unexpected("it is a folder");
  if (!S_ISREG(status.st_mode)) return tl::make_unexpected("it is not a regular file");
  File file(std::fopen(fmt::format("/proc/self/fd/{}", name.get()).c_str(), "rbe"));
  if (!file) return last_error();
  return file;
}

FileAccess::Opened create_temporary() {
  // /tmp is often kept in memory.
  const char* chosen = std::getenv("TMPDIR");
  const char* usual = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
  std::string path = fmt::format("{}/pystack-sample.XXXXXX", chosen != nullptr && *chosen != '\0' ? chosen : usual);
  Descriptor descriptor(mkostemp(path.data(), O_CLOEXEC));
  if (!descriptor || unlink(path.c_str()) != 0) return last_error();
  File file(fdopen(descriptor.get(), "w+b"));
  if (!file) return last_error();
  descriptor.release();
  return file;
}

}  // namespace

FileAccess file_access() { return {open_regular, create_temporary}; }

}  // namespace pystack::platform
