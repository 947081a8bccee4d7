#pragma once

#include <sys/types.h>

#include <optional>

namespace pystack::platform {

struct User {
  uid_t uid;
  gid_t gid;
};

// Who called sudo, if that is how we came to be root.
std::optional<User> sudo_caller();

// Makes this process that user for good: ids, groups, and the variables that name the user. False, with errno set,
// if it cannot.
bool become(User user);

}  // namespace pystack::platform
