#pragma once

#include <set>
#include <string>
#include <string_view>

#include "base/address.h"
#include "base/integer_map.h"
#include "base/secrets.h"

namespace pystack::platform {

// Describes the descriptors and children that one process's threads wait for. Each table in /proc/net is read once.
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
  std::set<std::string_view> tables_read_;
  IntegerMap<std::string> sockets_;  // By inode.
};

// Adds to `sockets` those of a table of /proc/net: `protocol` is "TCP", "UDP" or "Unix".
void parse_sockets(std::string_view table, std::string_view protocol, IntegerMap<std::string>& sockets);

}  // namespace pystack::platform
