#pragma once

#include "base/result.h"

namespace pystack::cli {

// With a launched command, in place of the statuses 2 to 5, which commands use too.
constexpr int kWeFailed = 125;

// Prints the error on stderr, and gives the exit status for it.
int report(const Error& error, bool with_command = false);

}  // namespace pystack::cli
