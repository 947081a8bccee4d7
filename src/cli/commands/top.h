#pragma once

#include "cli/commands/session.h"
#include "top/table.h"

namespace pystack::cli {

struct TopOptions {
  SessionOptions session;
  std::optional<Duration> interval;
  top::Choice choice;
  std::size_t rows = 20;  // The row limit of a plain snapshot.
};

// Returns the exit status.
int show_top(const TopOptions& options);

}  // namespace pystack::cli
