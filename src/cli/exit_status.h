#pragma once

#include "base/result.h"

namespace pystack::cli {

// When we launch a command, this replaces our statuses 2 to 5, which could be mistaken for the command's own.
constexpr int kWeFailed = 125;

// From now on, `report` answers as py-spy does: with the status 1, and first with the line that its callers look for.
void report_as_py_spy();

// Prints the error on stderr, and returns the exit status for it.
int report(const Error& error, bool with_command = false);

}  // namespace pystack::cli
