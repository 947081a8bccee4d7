#include "platform/posix/sudo.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "platform/posix/number.h"

namespace pystack::platform {

std::optional<User> sudo_caller() {
  const char* uid = std::getenv("SUDO_UID");
  const char* gid = std::getenv("SUDO_GID");
  if (geteuid() != 0 || uid == nullptr || gid == nullptr || to_number(uid) == 0) return std::nullopt;
  return User{static_cast<uid_t>(to_number(uid)), static_cast<gid_t>(to_number(gid))};
}

bool become(User user) {
  const passwd* account = getpwuid(user.uid);
  if (account != nullptr) {
    setenv("HOME", account->pw_dir, 1);
    setenv("USER", account->pw_name, 1);
    setenv("LOGNAME", account->pw_name, 1);
  }
#ifdef __APPLE__
  const auto group = static_cast<int>(user.gid);
#else
  const gid_t group = user.gid;
#endif
  const int groups_set = account != nullptr ? initgroups(account->pw_name, group) : setgroups(0, nullptr);
  return groups_set == 0 && setgid(user.gid) == 0 && setuid(user.uid) == 0;
}

}  // namespace pystack::platform
