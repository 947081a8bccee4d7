#include "cli/generate/man_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace pystack::cli {
namespace {

constexpr std::string_view kDescription = R"(.SH DESCRIPTION
It says where a running Python program spends its time, and why it hangs.
It reads CPython's memory: nothing is imported into the target or written to it.
Attaching needs the permissions of a debugger.
.PP
Results go to a file or to stdout.
Progress, summaries and logs go to stderr.
)";

constexpr std::string_view kExitStatus = R"(.SH EXIT STATUS
.IP 0 10
Done.
With a command to start: its own status instead, or 128 + its signal.
.IP 1
The gate of \fBdiff\fR failed.
.IP 2
Wrong usage, or a file that cannot be read or written.
.IP 3
No such process.
.IP 4
Not allowed to read the process, or installed setuid or setgid.
.IP 5
Not Python, or a Python that is not supported.
.IP 125
With a command to start, in place of 2 to 5: we failed, and the command did not.
.IP "126, 127"
The command could not be run, or was not found.
)";

// Escapes one line of text for roff. Text between backquotes becomes bold.
std::string roff(std::string_view text) {
  std::string line = text.starts_with('.') ? "\\&" : "";
  bool bold = false;
  for (const char next : text) {
    if (next == '`') {
      bold = !bold;
      line += bold ? "\\fB" : "\\fR";
    } else if (next == '-') {
      line += "\\-";
    } else if (next == '\\') {
      line += "\\e";
    } else if (next == '\'') {
      line += "\\(aq";
    } else {
      line += next;
    }
  }
  return line + '\n';
}

std::string listed(std::string_view title, const std::vector<std::string>& words) {
  return words.empty() ? "" : roff(fmt::format("{} `{}`.", title, fmt::join(words, "`, `")));
}

std::string entries(const std::vector<OptionOutline>& options) {
  std::string text;
  for (const OptionOutline& option : options) {
    std::string term = option.names.empty() ? "" : fmt::format("`{}`", fmt::join(option.names, "`, `"));
    if (!term.empty() && !option.value.empty()) term += ' ';
    text += ".TP\n" + roff(term + option.value) + roff(option.description + ".");
    text += listed("One of", option.choices) + listed("Needs", option.needs) + listed("Not with", option.excludes);
  }
  return text;
}

std::string synopsis(const std::string& program, const CommandOutline& command, bool is_default) {
  std::string line =
      fmt::format("`{}` {} [OPTION]...", program, is_default ? "[`" + command.name + "`]" : "`" + command.name + "`");
  for (const OptionOutline& operand : command.operands) {
    const bool is_one_word = operand.value.find(' ') == std::string::npos;
    line += " " + operand.value + (operand.repeats && is_one_word ? "..." : "");
  }
  return roff(command.starts_program ? line + " [`--` COMMAND...]" : line);
}

// `footer` is the footer of the program's help: a title, followed by indented lines.
std::string examples(const std::string& footer) {
  std::string text = ".SH EXAMPLES\n.nf\n";
  for (std::size_t at = 0; (at = footer.find("\n  ", at)) != std::string::npos;) {
    at += 3;
    text += roff(footer.substr(at, footer.find('\n', at) - at));
  }
  return text + ".fi\n";
}

}  // namespace

std::string man_page(const Outline& outline) {
  const CommandOutline& program = outline.program;
  std::string page = fmt::format(".TH PYSTACK-SAMPLE 1 \"\" \"{}\"\n.nh\n.ad l\n", outline.version);
  page += fmt::format(".SH NAME\n{} \\- {}.SH SYNOPSIS\n.nf\n", program.name, roff(program.description));
  for (const CommandOutline& command : outline.commands) {
    page += synopsis(program.name, command, &command == &outline.commands.front());
  }
  page += fmt::format(".fi\n{}.SH OPTIONS\n{}.SH COMMANDS\n", kDescription, entries(program.options));
  for (CommandOutline command : outline.commands) {
    std::erase_if(command.options, [](const OptionOutline& option) { return option.names.back() == "--help"; });
    page += ".SS " + roff(command.name) + roff(command.description + ".");
    if (!command.footer.empty()) page += roff(command.footer);
    page += entries(command.operands) + entries(command.options);
  }
  return fmt::format("{}{}{}", page, kExitStatus, examples(program.footer));
}

}  // namespace pystack::cli
