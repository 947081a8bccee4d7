#pragma once

#include "cli/grammar.h"

namespace pystack::cli {

// Adds the subcommand that prints the man page or shell completions. They describe whatever `app` contains when the
// subcommand runs.
Command add_generate(CLI::App& app);

}  // namespace pystack::cli
