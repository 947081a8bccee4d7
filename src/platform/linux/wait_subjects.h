#pragma once

#include <string>

#include "base/address.h"
#include "base/secrets.h"
#include "platform/linux/sockets.h"

namespace pystack::platform {

// Describes the descriptors and children that one process's threads wait for.
class WaitSubjects {
 public:
  explicit WaitSubjects(Pid pid) : pid_(pid) {}

  // As `Target::describe_descriptor` and `Target::describe_child`. Empty if there is no such thing.
  std::string descriptor(int number);
  [[nodiscard]] std::string child(Pid own_id, Secrets secrets) const;

 private:
  std::string file(int number);
  std::string watched_by(int epoll);

  Pid pid_;
  SocketTables sockets_;
};

}  // namespace pystack::platform
