#include "cli/report_grammar.h"

#include "cli/commands/report.h"
#include "cli/filter_grammar.h"
#include "formats/formats.h"

namespace pystack::cli {

Command add_report(CLI::App& app) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App* command = app.add_subcommand("report", "Merge, filter, convert or summarise saved profiles");
  command->add_option("FILE", options->inputs, "A pprof, HTML, speedscope, pstats or collapsed file, or - for stdin")
      ->type_name("");
  command
      ->add_option("-o,--output", options->outputs, "Where to write, or - for stdout. Repeatable. Default: a summary")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command->add_option("-f,--format", options->format, list_formats() + ". Default: by the extension")
      ->type_name("FORMAT");
  command->add_flag("-t,--threads", options->grouping.by_thread, "Root each stack in its process and thread");
  command->add_flag("-F,--function", options->grouping.by_function, "Merge the lines of each function");
  add_filter_options(*command, options->filter, options->grouping);
  const auto add_moment = [&](const char* name, std::string& text, const char* description) {
    command->add_option(name, text, description)
        ->type_name("WHEN")
        ->check(must_be("a time from the start such as 90s, or by the clock such as 14:30 or 2027-01-04T03:12:09Z",
                        [](const std::string& given) { return parse_moment(given, {}).has_value(); }));
  };
  add_moment("--since", options->since, "Keep only what came after this: 90s from the start, or 14:30 by the clock");
  add_moment("--until", options->until, "Keep only what came before this");
  add_source_options(*command, options->source_folders, options->no_source,
                     "A checkout from which the HTML report takes its source. Repeatable");
  add_secrets_option(*command, options->secrets);
  return {command, [options](const Arguments& /*program*/) {
            return options->inputs.empty() ? misuse("name the profiles to read") : report_on(*options);
          }};
}

}  // namespace pystack::cli
