#pragma once

#include "cli/commands/session.h"
#include "cli/py_spy/frames.h"

namespace pystack::cli::py_spy {

struct RecordRequest {
  SessionOptions session;
  std::string output;
  std::string format = "flamegraph";
  bool full_filenames = false;
  Style style;
};

// Returns the exit status.
int record(const RecordRequest& request);

}  // namespace pystack::cli::py_spy
