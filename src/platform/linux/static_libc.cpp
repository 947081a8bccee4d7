// Even in a static program, glibc loads the host's NSS modules to look up an account, and libdw loads libdebuginfod.
// Either would bring in a second glibc, perhaps of another version. The static build links these replacements instead.
#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <cstdio>
#include <string_view>
#include <utility>
#include <vector>

#include "target/target.h"

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap prescribes the names.
extern "C" {

void* __wrap_dlopen(const char* /*path*/, int /*flags*/) { return nullptr; }

passwd* __wrap_getpwuid(uid_t uid) {
  const pystack::File file(std::fopen("/etc/passwd", "re"));
  while (passwd* account = file ? fgetpwent(file.get()) : nullptr) {
    if (account->pw_uid == uid) return account;
  }
  return nullptr;
}

int __wrap_getgrouplist(const char* user, gid_t primary, gid_t* into, int* count) {
  std::vector<gid_t> groups{primary};
  const pystack::File file(std::fopen("/etc/group", "re"));
  while (const group* next = file ? fgetgrent(file.get()) : nullptr) {
    for (char** member = next->gr_mem; *member != nullptr; ++member) {
      if (std::string_view(*member) == user && next->gr_gid != primary) groups.push_back(next->gr_gid);
    }
  }
  const auto found = static_cast<int>(groups.size());
  const int room = std::exchange(*count, found);
  std::copy_n(groups.begin(), std::min(found, room), into);
  return found <= room ? found : -1;
}
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
