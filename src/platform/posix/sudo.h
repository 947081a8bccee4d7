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

// Who called sudo, if that is how we came to be root.
std::optional<User> sudo_caller();

// What a process of that user has.
struct Credentials {
  User user;
  std::vector<gid_t> groups;
  std::vector<std::string> variables;  // Each "NAME=value". None if the user has no name.
};

// The lookup takes locks and may load libraries, so it must come before the fork: a lock that another thread held at
// a fork is never released in the child.
Credentials credentials_of(User user);

// Gives this process those ids and groups for good, by system calls alone. False, with errno set, if it cannot.
bool become(const Credentials& credentials);

}  // namespace pystack::platform
