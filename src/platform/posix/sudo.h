#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace pystack::platform {

struct User {
  uid_t uid;
  gid_t gid;
};

// The user who called sudo, if we are root because of sudo.
std::optional<User> sudo_caller();

// The ids, groups and environment variables that a process of that user should have.
struct Credentials {
  User user;
  std::vector<gid_t> groups;
  std::vector<std::string> variables;  // Each "NAME=value". None if the user has no name.
};

// The lookup takes locks and may load libraries, so it must come before the fork: a lock that another thread held at
// a fork is never released in the child.
Credentials credentials_of(User user);

// Permanently switches this process to those ids and groups, using only system calls. Returns false with errno set.
bool become(const Credentials& credentials);

}  // namespace pystack::platform
