#pragma once

#include <optional>
#include <string>

#include "base/address.h"
#include "snapshot/native_names.h"

namespace pystack::cli::py_spy {

struct DumpRequest {
  Pid pid = 0;
  std::string core;  // Used instead of `pid`.
  bool subprocesses = false;
  bool full_filenames = false;
  bool locals = false;
  bool json = false;
  std::optional<NativeOptions> native;
};

// Returns the exit status.
int dump(const DumpRequest& request);

}  // namespace pystack::cli::py_spy
