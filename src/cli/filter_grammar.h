#pragma once

#include "cli/duration.h"
#include "cli/grammar.h"
#include "profile/transform/filter.h"
#include "profile/transform/regroup.h"

namespace pystack::cli {

// Adds the options that choose samples, and `--group`. Returns `--idle`, which sets `filter.shows_idle`.
CLI::Option* add_filter_options(CLI::App& command, Filter& filter, Grouping& grouping);

// Adds `--ready-fd`. The descriptor is taken while parsing, before any file of ours can get its number.
void add_ready_option(CLI::App& command, std::function<void()>& on_first_sample);

CLI::Option* add_time(CLI::App& command, const std::string& name, std::optional<Duration>& time,
                      const std::string& description);

}  // namespace pystack::cli
