#pragma once

#include "cli/duration.h"
#include "cli/grammar.h"
#include "profile/transform/filter.h"
#include "profile/transform/regroup.h"

namespace pystack::cli {

// Adds the options that choose samples, and `--group`. Returns `--idle`, which sets `filter.shows_idle`.
CLI::Option* add_filter_options(CLI::App& command, Filter& filter, Grouping& grouping);

CLI::Option* add_time(CLI::App& command, const std::string& name, std::optional<Duration>& time,
                      const std::string& description);

}  // namespace pystack::cli
