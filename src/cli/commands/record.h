#pragma once

#include "cli/commands/session.h"
#include "record/rotation_hook.h"

namespace pystack::cli {

struct RecordOptions {
  SessionOptions session;
  std::optional<Duration> period;  // How often the outputs are rotated.
  std::optional<Duration> stall_limit;
  RotationHookOptions rotation_hook;
};

// Returns the exit status.
int record(const RecordOptions& options);

}  // namespace pystack::cli
