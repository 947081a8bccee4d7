#include "platform/posix/sudo.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "platform/posix/number.h"

#ifdef __APPLE__
// The system call behind `initgroups`, as XNU's bsd/kern/syscalls.master has it.
extern "C" int __initgroups(unsigned count, const gid_t* groups, int uid);  // NOLINT(bugprone-reserved-identifier)
#endif

namespace pystack::platform {
namespace {

#ifdef __APPLE__
using ListedGroup = int;

// The kernel keeps 16 groups, and asks the directory service about the user's others. `setgroups` turns that off.
bool set_groups(const Credentials& credentials) {
  return __initgroups(static_cast<unsigned>(credentials.groups.size()), credentials.groups.data(),
                      static_cast<int>(credentials.user.uid)) == 0;
}
#else
using ListedGroup = gid_t;

bool set_groups(const Credentials& credentials) {
  return setgroups(credentials.groups.size(), credentials.groups.data()) == 0;
}
#endif

}  // namespace

std::optional<User> sudo_caller() {
  const char* uid = std::getenv("SUDO_UID");
  const char* gid = std::getenv("SUDO_GID");
  if (geteuid() != 0 || uid == nullptr || gid == nullptr || to_number(uid) == 0) return std::nullopt;
  return User{static_cast<uid_t>(to_number(uid)), static_cast<gid_t>(to_number(gid))};
}

Credentials credentials_of(User user) {
  const passwd* entry = getpwuid(user.uid);
  if (entry == nullptr) return {user, {}, {}};
  const std::string name = entry->pw_name;
  const std::string home = entry->pw_dir;

  // If the user has more groups than fit, getgrouplist fills in the first ones.
  const auto most = static_cast<int>(sysconf(_SC_NGROUPS_MAX));
  int count = most;
  std::vector<ListedGroup> groups(static_cast<std::size_t>(most));
  getgrouplist(name.c_str(), static_cast<ListedGroup>(user.gid), groups.data(), &count);
  return {user,
          {groups.begin(), groups.begin() + std::min(count, most)},
          {"HOME=" + home, "USER=" + name, "LOGNAME=" + name}};
}

bool become(const Credentials& credentials) {
  return set_groups(credentials) && setgid(credentials.user.gid) == 0 && setuid(credentials.user.uid) == 0;
}

}  // namespace pystack::platform
