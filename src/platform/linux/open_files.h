#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/address.h"

namespace pystack::platform {

// What /proc/PID/fd/NUMBER leads to, such as "pipe:[1234]". Empty if it cannot be read.
std::string link_of(Pid pid, int descriptor);

// /proc/PID/fdinfo/NUMBER. Empty if it cannot be read.
std::string info_of(Pid pid, int descriptor);

// The descriptors that an epoll descriptor watches.
std::vector<int> watched_by_epoll(Pid pid, int epoll);

// Which processes have which files open. The kernel has no such index, so this reads every /proc/PID/fd once.
class OpenFiles {
 public:
  struct Use {
    Pid pid;
    int descriptor;
  };

  OpenFiles();

  // `link` is as from `link_of`.
  [[nodiscard]] std::span<const Use> uses_of(const std::string& link) const;

  // Whether a process that we could not read may have inherited a file from one of these.
  [[nodiscard]] bool may_lack_heirs_of(std::span<const Pid> pids) const;

 private:
  std::map<std::string, std::vector<Use>> uses_;
  std::vector<Pid> parents_of_unread_;
  bool is_cut_ = false;
};

}  // namespace pystack::platform
