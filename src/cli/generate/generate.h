#pragma once

#include "cli/grammar.h"

namespace pystack::cli {

// The command that prints the man page or a shell's completions, for all that `app` holds when it runs.
Command add_generate(CLI::App& app);

}  // namespace pystack::cli
