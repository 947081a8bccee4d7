#include "cli/generate/generate.h"

#include <map>
#include <utility>

#include "cli/generate/completions.h"
#include "cli/generate/man_page.h"
#include "platform/platform.h"

namespace pystack::cli {
namespace {

// An option's allowed values. CLI11 shows a set in the type name, as "MODE:{wall,cpu,gil}". Formats are not a CLI11
// set, so they are taken from the help text, which lists each as "svg (.svg)".
Arguments choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (const std::size_t open = type.find('{'); open != std::string::npos) {
    return CLI::detail::split(type.substr(open + 1, type.find('}') - open - 1), ',');
  }
  Arguments names;
  const Arguments words = CLI::detail::split(type == "FORMAT" ? option.get_description() : "", ' ');
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (words[at].starts_with("(.")) names.push_back(words[at - 1]);
  }
  return names;
}

Arguments names_of(const std::set<CLI::Option*>& options) {
  Arguments names;
  for (const CLI::Option* option : options) names.push_back(option->get_name());
  std::sort(names.begin(), names.end());
  return names;
}

OptionOutline outline_of(const CLI::Option& option) {
  OptionOutline outline;
  for (const std::string& name : option.get_snames()) outline.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) outline.names.push_back("--" + name);
  if (option.get_items_expected_max() > 0) {
    const std::string type = option.get_type_name();
    outline.value = type.empty() ? option.get_name() : type.substr(0, type.find(':'));
  }
  outline.description = option.get_description();
  outline.choices = choices_of(option);
  outline.needs = names_of(option.get_needs());
  outline.excludes = names_of(option.get_excludes());
  outline.repeats = option.get_expected_max() > 1;
  return outline;
}

CommandOutline outline_of(const CLI::App& command) {
  CommandOutline outline{command.get_name(), command.get_description(), command.get_footer(), {}, {}};
  outline.starts_program = outline.footer.find("-- COMMAND") != std::string::npos;
  for (const CLI::Option* option : command.get_options()) {
    (option->get_positional() ? outline.operands : outline.options).push_back(outline_of(*option));
  }
  return outline;
}

}  // namespace

Command add_generate(CLI::App& app) {
  const std::map<std::string, std::string (*)(const Outline&)> writers{
      {"man", man_page}, {"bash", bash_completions}, {"zsh", zsh_completions}, {"fish", fish_completions}};
  const auto kind = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("generate", "Print the man page, or the completions for a shell");
  command->add_option("kind", *kind, "What to print")->type_name("KIND")->required()->check(CLI::IsMember(writers));
  return {command, [&app, writers, kind](const Arguments& /*program*/) {
            Outline outline{app.version(), outline_of(app), {}};
            for (const CLI::App* next : std::as_const(app).get_subcommands({})) {
              outline.commands.push_back(outline_of(*next));
            }
            const auto write = [&](std::ostream& out) { out << writers.at(*kind)(outline); };
            const auto written = platform::prepare_output("-").and_then([&](auto file) { return file->write(write); });
            return written ? 0 : report(written.error());
          }};
}

}  // namespace pystack::cli
