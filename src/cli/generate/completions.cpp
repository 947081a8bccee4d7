// Each script first finds the subcommand as `main` does: the first word after any -v, or the default subcommand if that
// word is an option.
#include "cli/generate/completions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace pystack::cli {
namespace {

constexpr std::string_view kBash = R"sh(# Completions of pystack-sample for bash, from `pystack-sample generate bash`.
_pystack_sample_offer() {{
  COMPREPLY=($(compgen "$@" -- "$word"))
}}

_pystack_sample() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} command= at
  COMPREPLY=()
  if [[ $word == = ]]; then
    word=
  elif [[ $previous == = ]]; then
    previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  for ((at = 1; at < COMP_CWORD; at++)); do
    case $command:${{COMP_WORDS[at]}} in
      :-v | :-vv | :--verbose) ;;
      :-- | {launchers}:--)
        if declare -F _command_offset > /dev/null; then
          _command_offset $((at + 1))
        elif ((at + 1 == COMP_CWORD)); then
          _pystack_sample_offer -c
        else
          compopt -o default
        fi
        return ;;
      :-*) command={default} ;;
      :*) command=${{COMP_WORDS[at]}} ;;
    esac
  done
  [[ -z $command && $word == -* ]] && command={default}
  case $command:$previous:$word in
    :*) _pystack_sample_offer -W '{commands}' ;;
{cases}  esac
}}

complete -F _pystack_sample pystack-sample
)sh";

// The function is named like its file, so that it replaces the autoloaded stub once zsh has loaded the file.
constexpr std::string_view kZsh = R"sh(#compdef pystack-sample
# Completions of pystack-sample for zsh, from `pystack-sample generate zsh`.
_pystack-sample() {{
  local command=
  local -i at named_at=1
  local -a described=({commands}
  )
  for ((at = 2; at < CURRENT; at++)); do
    case $command:$words[at] in
      :-v | :-vv | :--verbose) ;;
      :-- | {launchers}:--)
        shift $at words
        ((CURRENT -= at))
        _normal
        return ;;
      :-*) command={default} ;;
      :*) command=$words[at] named_at=$at ;;
    esac
  done
  [[ -z $command && $words[CURRENT] == -* ]] && command={default}
  shift $((named_at - 1)) words
  ((CURRENT -= named_at - 1))
  case $command in
    '') _describe command described ;;
{cases}  esac
}}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _pystack-sample "$@"
else
  compdef _pystack-sample pystack-sample
fi
)sh";

constexpr std::string_view kFish = R"sh(# Completions of pystack-sample for fish, from `pystack-sample generate fish`.
function __pystack_sample_in
    set -l command none
    for word in (commandline -opc)[2..]
        switch $command:$word
            case none:-v none:-vv none:--verbose
            case none:-- {launchers}:--
                set command program
            case 'none:-*'
                set command {default}
            case 'none:*'
                set command $word
        end
    end
    if test $command = none; and string match -q -- '-*' (commandline -ct)
        set command {default}
    end
    test $command = $argv[1]
end

function __pystack_sample_program
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    complete -C (string join -- ' ' (string escape -- $words) (commandline -ct))
end

complete -c pystack-sample -f
complete -c pystack-sample -n '__pystack_sample_in program' -a '(__pystack_sample_program)'
{cases})sh";

// How each shell completes a value.
struct Completer {
  std::string_view value;
  std::string bash;
  std::string zsh;
  std::string fish;
};

Completer completer_of(const OptionOutline& option) {
  if (!option.choices.empty()) {
    const std::string words = fmt::format("{}", fmt::join(option.choices, " "));
    return {"", "_pystack_sample_offer -W '" + words + "'", "(" + words + ")", "-f -a '" + words + "'"};
  }
  const std::array<Completer, 4> known{{
      {"FILE", "compopt -o default", "_files", "-F"},
      {"DIR", "compopt -o dirnames", "_files -/", "-f -a '(__fish_complete_directories)'"},
      {"PID", "_pystack_sample_offer -W \"$(ps -A -o pid=)\"", "_pids", "-f -a '(__fish_complete_pids)'"},
      {"COMMAND", "_pystack_sample_offer -c", "_cmdstring", "-f -a '(__fish_complete_command)'"},
  }};
  const std::string value = option.names.empty() ? "FILE" : option.value;
  for (const Completer& completer : known) {
    if (completer.value == value) return completer;
  }
  return {"", ":", " ", "-f"};
}

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char next : text) {
    if (special.find(next) != std::string_view::npos) result += '\\';
    result += next;
  }
  return result;
}

std::string zsh_word(std::string_view text) { return '"' + escaped(text, "\"\\$`") + '"'; }

std::string fish_word(std::string_view text) { return '\'' + escaped(text, "'\\") + '\''; }

// The command's own options, plus the global ones that every command takes.
std::vector<OptionOutline> options_of(const CommandOutline& command, const Outline& outline) {
  std::vector<OptionOutline> options = command.options;
  for (const OptionOutline& option : outline.program.options) {
    const auto is_same = [&](const OptionOutline& own) { return own.names == option.names; };
    if (std::none_of(options.begin(), options.end(), is_same)) options.push_back(option);
  }
  return options;
}

std::string script(std::string_view form, const Outline& outline, std::string_view between_launchers,
                   const std::string& commands, const std::string& cases) {
  std::vector<std::string> launchers;
  for (const CommandOutline& command : outline.commands) {
    if (command.starts_program) launchers.push_back(command.name);
  }
  const std::string joined = fmt::format("{}", fmt::join(launchers, between_launchers));
  return fmt::format(fmt::runtime(form), fmt::arg("launchers", joined), fmt::arg("commands", commands),
                     fmt::arg("default", outline.commands.front().name), fmt::arg("cases", cases));
}

std::string zsh_specification(const OptionOutline& option, const std::string& name) {
  std::string text = option.repeats ? "*" : "";
  if (!option.repeats) text = fmt::format("({} {})", fmt::join(option.names, " "), fmt::join(option.excludes, " "));
  text += name;
  if (!option.value.empty()) text += name.starts_with("--") ? "=" : "+";
  text += "[" + escaped(option.description, "[]\\") + "]";
  if (!option.value.empty()) text += ":" + option.value + ":" + completer_of(option).zsh;
  return zsh_word(text);
}

}  // namespace

std::string bash_completions(const Outline& outline) {
  std::string commands;
  std::string cases;
  const auto add_case = [&](const std::string& pattern, const std::string& action) {
    cases += fmt::format("    {}) {} ;;\n", pattern, action);
  };
  for (const CommandOutline& command : outline.commands) {
    commands += (commands.empty() ? "" : " ") + command.name;
    std::vector<std::string> names;
    for (const OptionOutline& option : options_of(command, outline)) {
      for (const std::string& name : option.names) {
        names.push_back(name);
        if (!option.value.empty()) add_case(command.name + ":" + name + ":*", completer_of(option).bash);
      }
    }
    add_case(command.name + (command.operands.empty() ? ":*" : ":*:-*"),
             fmt::format("_pystack_sample_offer -W '{}'", fmt::join(names, " ")));
    if (!command.operands.empty()) add_case(command.name + ":*", completer_of(command.operands.front()).bash);
  }
  return script(kBash, outline, ":-- | ", commands, cases);
}

std::string zsh_completions(const Outline& outline) {
  std::string commands;
  std::string cases;
  for (const CommandOutline& command : outline.commands) {
    commands += "\n    " + zsh_word(command.name + ":" + command.description);
    std::vector<std::string> words{"_arguments -s -S"};
    for (const OptionOutline& option : options_of(command, outline)) {
      for (const std::string& name : option.names) words.push_back(zsh_specification(option, name));
    }
    for (const OptionOutline& operand : command.operands) {
      words.push_back(zsh_word((operand.repeats ? "*:" : ":") + operand.value + ":" + completer_of(operand).zsh));
    }
    cases += fmt::format("    {}) {} ;;\n", command.name, fmt::join(words, " \\\n      "));
  }
  return script(kZsh, outline, ":-- | ", commands, cases);
}

std::string fish_completions(const Outline& outline) {
  std::string lines;
  const auto add_line = [&](const std::string& command, const std::string& rest) {
    lines += fmt::format("complete -c pystack-sample -n '__pystack_sample_in {}' {}\n", command, rest);
  };
  for (const CommandOutline& command : outline.commands) {
    add_line("none", "-a " + command.name + " -d " + fish_word(command.description));
    for (const OptionOutline& option : options_of(command, outline)) {
      std::string rest;
      for (const std::string& name : option.names) {
        rest += (name.starts_with("--") ? "-l " + name.substr(2) : "-s " + name.substr(1)) + " ";
      }
      if (!option.value.empty()) rest += "-r " + completer_of(option).fish + " ";
      add_line(command.name, rest + "-d " + fish_word(option.description));
    }
    for (const OptionOutline& operand : command.operands) add_line(command.name, completer_of(operand).fish);
  }
  return script(kFish, outline, ":-- ", "", lines);
}

}  // namespace pystack::cli
