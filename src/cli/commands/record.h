#pragma once

#include "cli/commands/session.h"
#include "record/rotation_hook.h"

namespace pystack::cli {

struct RecordOptions {
  SessionOptions session;
  std::optional<Duration> period;  // Of rotation.
  std::optional<Duration> stall_limit;
  RotationHookOptions rotation_hook;
};

// Gives the exit status.
int record(const RecordOptions& options);

}  // namespace pystack::cli
