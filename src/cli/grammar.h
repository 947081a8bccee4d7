#pragma once

#include <CLI/CLI.hpp>
#include <cmath>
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

inline bool is_positive_integer(const std::string& text) {
  // CLI11 would read a leading zero as octal.
  return !text.empty() && text.size() < 10 && text[0] != '0' &&
         text.find_first_not_of("0123456789") == std::string::npos;
}

inline CLI::Validator positive_integer(const std::string& what) { return must_be(what, is_positive_integer); }

inline CLI::Validator process_id() { return positive_integer("a process id"); }

inline CLI::Validator rate() {
  return must_be("a number above zero", [](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    return number > 0 && std::isfinite(number);
  });
}

// Reports wrong usage, and returns the exit status for it.
inline int misuse(const std::string& problem, bool with_program = false) {
  return report({ErrorKind::Usage, printable(problem) + ". See `pystack-sample --help`."}, with_program);
}

inline void add_secrets_option(CLI::App& command, Secrets& secrets) {
  command.add_flag_callback(
      "--show-secrets", [&] { secrets = Secrets::Shown; }, "Do not mask what looks like a password, a token or a key");
}

inline void add_source_options(CLI::App& command, std::vector<std::string>& folders, bool& no_source,
                               const std::string& description) {
  CLI::Option* source = command.add_option("--source", folders, description)->type_name("DIR")->allow_extra_args(false);
  command.add_flag("--no-source", no_source, "Leave source text out")->excludes(source);
}

}  // namespace pystack::cli
