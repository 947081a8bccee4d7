#include "cli/watch_grammar.h"

#include "cli/commands/watch.h"
#include "cli/filter_grammar.h"

namespace pystack::cli {
namespace {

// "2G", "1.5GiB", "512Mi" or "800MB", all in powers of 1024, or a number of bytes.
std::optional<std::uint64_t> parse_size(const std::string& text) {
  constexpr std::string_view kUnits = "KMGT";
  constexpr double kMost = 1e18;
  char* end = nullptr;
  double size = std::strtod(text.c_str(), &end);
  std::string_view unit = end;
  const std::size_t power =
      unit.empty() ? std::string_view::npos : kUnits.find(static_cast<char>(std::toupper(unit[0])));
  if (power != std::string_view::npos) {
    size = std::ldexp(size, 10 * static_cast<int>(power + 1));
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  // No Python process is so small, so the unit was forgotten.
  if (*end == '\0' && size < 1 << 20) return std::nullopt;
  if (!(size >= 1 && size < kMost) || !(unit.empty() || unit == "B" || unit == "b")) return std::nullopt;
  return static_cast<std::uint64_t>(size);
}

struct Times {
  std::optional<Duration> last, stuck;
};

}  // namespace

Command add_watch(CLI::App& app) {
  const auto options = std::make_shared<WatchOptions>();
  const auto times = std::make_shared<Times>();
  SessionOptions& session = options->session;
  session.recorder.rate = WatchOptions::kUsualRate;
  session.recorder.subprocesses = true;
  CLI::App* command =
      app.add_subcommand("watch", "Keep the last minute, and save it when a process dies, hangs or is stuck");
  command->add_option("-p,--pid", session.pid, "The process to watch, with its children")
      ->type_name("PID")
      ->check(process_id());
  command->add_option("-o,--output", options->folder, "The folder for the incidents")->type_name("DIR");
  add_time(*command, "--last", times->last, "How much of the time before an incident to keep (default 60s)");
  add_time(*command, "--stuck", times->stuck,
           "Report a request, job, test, step of an event loop or hold of the GIL that lasts this long (default 30s)");
  command
      ->add_option_function<std::string>(
          "--memory", [&limit = options->limits.memory](const std::string& text) { limit = parse_size(text); },
          "Report a process whose resident memory passes this")
      ->type_name("SIZE")
      ->check(
          must_be("a size such as 2G or 512M", [](const std::string& text) { return parse_size(text).has_value(); }));
  add_time(*command, "-d,--duration", session.recorder.duration, "Stop after this long");
  command->add_option("-r,--rate", session.recorder.rate, "Mean samples per second (default 25)")
      ->type_name("HZ")
      ->check(rate());
  CLI::Option* hook =
      command
          ->add_option("--on-incident", options->hook.command, "Run this shell command on each folder, which is its $1")
          ->type_name("COMMAND");
  add_time(*command, "--on-incident-timeout", options->hook.time_limit, "Kill it after this long (default 30s)")
      ->needs(hook);
  command->add_option("--keep", options->hook.most_kept, "Leave only the last N incidents in the folder (default 100)")
      ->type_name("N")
      ->check(positive_integer("a count above zero"));
  command->add_flag("--no-source", session.no_source, "Put no source code in the incidents");
  add_ready_option(*command, session.recorder.on_first_sample);
  add_secrets_option(*command, session.recorder.secrets);
  command->footer("In place of --pid, end with `-- COMMAND...` to start the program.");
  const auto run = [=](const Arguments& program) {
    const bool with_program = !program.empty();
    options->session.command = program;
    options->last = times->last.value_or(options->last);
    options->limits.stuck = times->stuck.value_or(options->limits.stuck);
    if ((options->session.pid != 0) == with_program) return misuse("give either --pid N or `-- COMMAND`", with_program);
    if (options->folder.empty() || options->folder == "-")
      return misuse("name a folder for the incidents with -o DIR", with_program);
    if (!gets_the_file(options->hook.command))
      return misuse(R"(the command of --on-incident would not get the folder: name it with "$1")", with_program);
    return run_watch(*options);
  };
  return {command, run, true};
}

}  // namespace pystack::cli
