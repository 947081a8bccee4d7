#include "platform/linux/target_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <filesystem>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

File reopen_if_regular(const Descriptor& handle) {
  struct stat status {};
  struct statfs system {};
  if (fstat(handle.get(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  // The kernel's own files count as regular, but to read one may block, or take its content away from others.
  if (fstatfs(handle.get(), &system) != 0) return nullptr;
  for (const long kind : {PROC_SUPER_MAGIC, SYSFS_MAGIC, TRACEFS_MAGIC, DEBUGFS_MAGIC}) {
    if (system.f_type == kind) return nullptr;
  }
  return File(std::fopen(fmt::format("/proc/self/fd/{}", handle.get()).c_str(), "rbe"));
}

// The links of /proc give both folders as we see them, so under chroot the one begins with the other.
std::filesystem::path working_folder(Pid tid) {
  std::error_code ignored;
  const auto link = [&](const char* name) { return std::filesystem::read_symlink(proc_path(tid, name), ignored); };
  return link("cwd").lexically_relative(link("root"));
}

}  // namespace

File open_regular(const std::string& path) {
  return reopen_if_regular(Descriptor(open(path.c_str(), O_PATH | O_CLOEXEC)));
}

File open_in_root_of(Pid tid, const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) return nullptr;
  const Descriptor root(open(proc_path(tid, "root").c_str(), O_PATH | O_CLOEXEC));
  const std::string whole = path.starts_with('/') ? path : (working_folder(tid) / path).native();
  open_how how{};
  how.flags = O_PATH | O_CLOEXEC;
  how.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS;
  return reopen_if_regular(
      Descriptor(static_cast<int>(syscall(SYS_openat2, root.get(), whole.c_str(), &how, sizeof how))));
}

}  // namespace pystack::platform
