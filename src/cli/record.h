#pragma once

#include <string>
#include <vector>

#include "profile/regroup.h"
#include "sampler/options.h"

namespace pystack::cli {

struct RecordOptions {
  Pid pid = 0;
  std::vector<std::string> command;  // In place of `pid`.
  SamplerOptions sampler;
  Grouping grouping;
  std::vector<std::string> outputs;
  std::string format;
};

// Gives the exit status.
int record(const RecordOptions& options);

}  // namespace pystack::cli
