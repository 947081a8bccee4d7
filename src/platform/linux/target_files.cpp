#include "platform/linux/target_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>

#include "platform/linux/descriptors.h"
#include "platform/linux/procfs.h"
#include "platform/platform.h"
#include "platform/posix/files.h"

namespace pystack::platform {
namespace {

// O_PATH refers to a file without opening it, so a FIFO or a device is not touched.
constexpr int kOnlyName = O_PATH | O_CLOEXEC;

// With RESOLVE_IN_ROOT, openat2 fails with EAGAIN on a `..` if anything on the machine is renamed or mounted meanwhile.
constexpr int kMaxTries = 64;

tl::unexpected<std::string> last_error() {
  note_failed_open(errno);
  return tl::make_unexpected(std::generic_category().message(errno));
}

bool is_our_root(const Descriptor& folder) {
  struct statx theirs {};
  struct statx ours {};
  const auto identity = [](const struct statx& file) {
    return std::tuple(file.stx_dev_major, file.stx_dev_minor, file.stx_ino);
  };
  return statx(folder.get(), "", AT_EMPTY_PATH, STATX_INO, &theirs) == 0 &&
         statx(AT_FDCWD, "/", 0, STATX_INO, &ours) == 0 && identity(theirs) == identity(ours);
}

Descriptor find(const std::string& root, const std::string& path) {
  if (root.empty()) return Descriptor(open(path.c_str(), kOnlyName));
  const Descriptor folder(open(root.c_str(), kOnlyName | O_DIRECTORY));
  if (!folder) return Descriptor();
  const open_how how{kOnlyName, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  Descriptor found;
  for (int tries = 0; tries < kMaxTries; ++tries) {
    found = Descriptor(static_cast<int>(syscall(SYS_openat2, folder.get(), path.c_str(), &how, sizeof how)));
    if (found || errno != EAGAIN) break;
  }
  // Linux before 5.6 lacks openat2, and some seccomp filters refuse it. Plain openat is a safe fallback only if the
  // root is our own, which no path can escape.
  if (found || (errno != ENOSYS && errno != EPERM) || !is_our_root(folder)) return found;
  return Descriptor(openat(folder.get(), ("./" + path).c_str(), kOnlyName));
}

// Files of procfs, sysfs, tracefs and debugfs count as regular, but a read may block or consume data meant for others.
bool is_of_kernel(const Descriptor& name) {
  constexpr std::array<long, 4> kKinds{PROC_SUPER_MAGIC, SYSFS_MAGIC, TRACEFS_MAGIC, DEBUGFS_MAGIC};
  struct statfs system {};
  return fstatfs(name.get(), &system) != 0 || std::count(kKinds.begin(), kKinds.end(), system.f_type) > 0;
}

FileAccess::Opened open_under(const std::string& root, const std::string& path) {
  const Descriptor name = find(root, path);
  struct stat status {};
  if (!name || fstat(name.get(), &status) != 0) return last_error();
  if (S_ISDIR(status.st_mode)) return tl::make_unexpected("it is a folder");
  if (!S_ISREG(status.st_mode) || is_of_kernel(name)) return tl::make_unexpected("it is not a regular file");
  // Without O_NONBLOCK, this would wait for whoever has a lease on the file.
  Descriptor opened(open(fmt::format("/proc/self/fd/{}", name.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  File file(opened ? fdopen(opened.get(), "rb") : nullptr);
  if (!file) return last_error();
  opened.release();
  return file;
}

// The thread's working folder, relative to its root. /proc shows both links as paths from our own root.
std::filesystem::path working_folder(Pid tid) {
  std::error_code ignored;
  const auto link = [&](const char* name) { return std::filesystem::read_symlink(proc_path(tid, name), ignored); };
  return link("cwd").lexically_relative(link("root"));
}

}  // namespace

FileAccess file_access() { return {open_under, create_temporary}; }

// NOLINTBEGIN(clang-analyzer-unix.Stream): it loses track of a `File` that is moved out of a result.
File open_regular(const std::string& path) { return open_under("", path).value_or(nullptr); }

File open_in_root_of(Pid tid, const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) return nullptr;
  return open_under(proc_path(tid, "root"), path.starts_with('/') ? path : (working_folder(tid) / path).native())
      .value_or(nullptr);
}
// NOLINTEND(clang-analyzer-unix.Stream)

bool could_be_written_by(Pid pid, std::FILE* file) {
  constexpr std::chrono::seconds kSlack{2};  // For file systems that keep coarse times.
  struct stat facts {};
  if (fstat(fileno(file), &facts) != 0) return false;
  const std::vector<Pid> users = to_ids(status_value(read_proc_file(proc_path(pid, "status")).value_or(""), "Uid"));
  if (facts.st_uid != 0 && std::count(users.begin(), users.end(), facts.st_uid) == 0) return false;
  return std::chrono::system_clock::from_time_t(facts.st_mtime) >= start_time_of(pid) - kSlack;
}

}  // namespace pystack::platform
