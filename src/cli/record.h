#pragma once

#include "cli/handover.h"
#include "cli/session.h"

namespace pystack::cli {

struct RecordOptions {
  SessionOptions session;
  std::optional<Duration> period;  // Of rotation.
  HandoverOptions handover;
};

// Gives the exit status.
int record(const RecordOptions& options);

}  // namespace pystack::cli
