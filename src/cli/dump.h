#pragma once

#include <vector>

#include "base/address.h"

namespace pystack::cli {

struct DumpOptions {
  std::vector<Pid> pids;
  bool nonblocking = false;
  bool json = false;
};

// Gives the exit status.
int dump(const DumpOptions& options);

}  // namespace pystack::cli
