#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

#include "base/secrets.h"
#include "base/text.h"
#include "cli/exit_status.h"

// Declarations shared by the files that define the command line. Only those files include CLI11, which is slow to
// compile.
namespace pystack::cli {

using Arguments = std::vector<std::string>;

// A subcommand. `run` owns the options that `grammar` fills in, and returns the exit status.
struct Command {
  CLI::App* grammar = nullptr;
  std::function<int(const Arguments& program)> run;  // `program` is what follows `--`.
  bool starts_program = false;                       // If false, `--` only ends the options.
};

inline CLI::Validator must_be(const std::string& what, const std::function<bool(const std::string&)>& holds) {
  return {[=](const std::string& text) { return holds(text) ? "" : text + " is not " + what; }, ""};
}

// Reports wrong usage, and returns the exit status for it.
inline int misuse(const std::string& problem, bool with_program = false) {
  return report({ErrorKind::Usage, printable(problem) + ". See `pystack-sample --help`."}, with_program);
}

inline void add_secrets_option(CLI::App& command, Secrets& secrets) {
  command.add_flag_callback(
      "--show-secrets", [&] { secrets = Secrets::Shown; }, "Do not mask what looks like a password, a token or a key");
}

}  // namespace pystack::cli
