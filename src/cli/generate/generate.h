#pragma once

#include "cli/grammar.h"

namespace pystack::cli {

// Adds the subcommand that prints the man page or shell completions. It describes all that `app` holds when it runs.
Command add_generate(CLI::App& app);

}  // namespace pystack::cli
