#pragma once

#include <string>
#include <vector>

#include "base/secrets.h"
#include "profile/compare/comparison.h"
#include "profile/transform/filter.h"
#include "profile/transform/regroup.h"

namespace pystack::cli {

struct DiffOptions {
  std::vector<std::string> before;
  std::vector<std::string> after;
  std::optional<Measure> measure;
  Limit limit;
  bool is_gate = false;  // The verdict sets the exit status. So it does with a strict limit.
  Filter filter;
  Grouping grouping{.kind_of_keys = FrameKind::Marker};
  std::vector<std::string> outputs;
  std::string format;
  std::vector<std::string> source_folders;
  bool no_source = false;
  Secrets secrets = Secrets::Masked;
};

// For messages: "text (.txt), markdown (.md)".
std::string list_diff_formats();

// Returns the exit status.
int diff(const DiffOptions& options);

}  // namespace pystack::cli
