#pragma once

#include <string>
#include <vector>

#include "base/secrets.h"
#include "profile/transform/filter.h"
#include "profile/transform/regroup.h"

namespace pystack::cli {

struct ReportOptions {
  std::vector<std::string> inputs;
  Filter filter;
  Grouping grouping;
  std::string since, until;  // For `parse_moment`. Empty if not given.
  std::vector<std::string> outputs;
  std::string format;
  std::vector<std::string> source_folders;
  bool no_source = false;
  Secrets secrets = Secrets::Masked;
};

// Returns the exit status.
int report_on(const ReportOptions& options);

}  // namespace pystack::cli
