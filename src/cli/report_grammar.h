#pragma once

#include "cli/grammar.h"

namespace pystack::cli {

Command add_report(CLI::App& app);

}  // namespace pystack::cli
