#pragma once

#include <string>
#include <vector>

// The command line's grammar as plain data, from which the man page and the completions are written.
namespace pystack::cli {

struct OptionOutline {
  std::vector<std::string> names;  // With their dashes, the short ones first. An operand has none.
  std::string value;               // Such as "FILE". A flag has none.
  std::string description;
  std::vector<std::string> choices;
  std::vector<std::string> needs;
  std::vector<std::string> excludes;
  bool repeats = false;
};

struct CommandOutline {
  std::string name;
  std::string description;
  std::string footer;
  std::vector<OptionOutline> options;
  std::vector<OptionOutline> operands;
  bool starts_program = false;
};

struct Outline {
  std::string version;  // As --version prints it.
  CommandOutline program;
  std::vector<CommandOutline> commands;  // The first is the default.
};

}  // namespace pystack::cli
