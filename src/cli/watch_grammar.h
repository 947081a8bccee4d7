#pragma once

#include "cli/grammar.h"

namespace pystack::cli {

Command add_watch(CLI::App& app);

}  // namespace pystack::cli
