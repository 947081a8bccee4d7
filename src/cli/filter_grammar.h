#pragma once

#include "cli/grammar.h"
#include "profile/transform/filter.h"

namespace pystack::cli {

inline void add_filter_options(CLI::App& command, Filter& filter) {
  const auto add_patterns = [&](const char* name, std::vector<std::string>& patterns, const char* description) {
    command.add_option(name, patterns, description)->type_name("PATTERN")->allow_extra_args(false);
  };
  add_patterns("--thread", filter.threads, "Keep only the threads with this name or id. Repeatable, and takes * and ?");
  add_patterns("--focus", filter.focus, "Keep only the samples that hold this function, module or file");
  add_patterns("--ignore", filter.ignore, "Drop the samples that hold this function, module or file");
  command.add_flag("--hide-imports", filter.hide_imports, "Drop the samples that were taken during an import");
  command.add_flag("--hide-libraries", filter.hide_libraries,
                   "Give the time of libraries to the code that called them");
}

}  // namespace pystack::cli
