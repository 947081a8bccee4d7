#include "cli/py_spy/grammar.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iostream>

#include "cli/commands/top.h"
#include "cli/filter_grammar.h"
#include "cli/py_spy/dump.h"
#include "cli/py_spy/record.h"
#include "platform/privileges.h"
#include "profile/states.h"

namespace pystack::cli::py_spy {
namespace {

constexpr int kWrongUsage = 2;
constexpr double kRate = 100;

struct Flags {
  Pid pid = 0;
  bool subprocesses = false;
  bool full_filenames = false;
  bool native = false;

  Arguments program;
  double rate = kRate;
  bool gil = false;
  bool idle = false;
  bool function = false;
  bool nolineno = false;
  std::optional<Duration> duration;
  std::optional<Duration> delay;
  bool capture = false;
  RecordRequest record;
  DumpRequest dump;
};

// Decimal, or hexadecimal after "0x". Zero if it is neither.
Pid parse_pid(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  text.remove_prefix(is_hex ? 2 : 0);
  std::int32_t pid = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), pid, is_hex ? 16 : 10);
  return error == std::errc() && end == text.data() + text.size() ? std::max(pid, 0) : 0;
}

CLI::App& add_command(CLI::App& app, const char* name, const char* description, Flags& flags) {
  CLI::App& command = *app.add_subcommand(name, description);
  command
      .add_option_function<std::string>(
          "-p,--pid", [&](const std::string& text) { flags.pid = parse_pid(text); }, "The process to read")
      ->type_name("PID")
      ->check(must_be("a process id", [](const std::string& text) { return parse_pid(text) != 0; }));
  command.add_flag("-s,--subprocesses", flags.subprocesses, "Read its descendants too");
  command.add_flag("--full-filenames", flags.full_filenames, "Show whole paths, not only the part from the package on");
  command.add_flag("-n,--native", flags.native, "Interleave C, C++, Rust and JIT frames");
  command.add_flag("--nonblocking")->description("Changes nothing: the target is never paused");
  return command;
}

CLI::App& add_sampling_command(CLI::App& app, const char* name, const char* description, Flags& flags) {
  CLI::App& command = add_command(app, name, description, flags);
  command.add_option("COMMAND", flags.program, "The program to start, in place of --pid")->type_name("");
  command.add_option("-r,--rate", flags.rate, "Samples per second (default 100)")->type_name("HZ")->check(rate());
  command.add_flag("-g,--gil", flags.gil, "Sample only the thread that holds the GIL");
  command.add_flag("-i,--idle", flags.idle, "Sample the threads that wait, too");
  return command;
}

void add_record(CLI::App& app, Flags& flags) {
  CLI::App& command = add_sampling_command(app, "record", "Sample over time and write a profile", flags);
  command.add_option("-o,--output", flags.record.output, "Where to write")->type_name("FILE");
  command.add_option("-f,--format", flags.record.format, "Default: flamegraph")
      ->type_name("FORMAT")
      ->transform(CLI::IsMember({"flamegraph", "raw", "speedscope", "chrometrace"}, CLI::ignore_case));
  command
      .add_option_function<std::string>(
          "-d,--duration", [&](const std::string& text) { flags.duration = parse_duration(text); },
          "Stop after this many seconds (default unlimited)")
      ->type_name("SECONDS")
      ->check(must_be("a number of seconds above zero, or `unlimited`",
                      [](const std::string& text) { return text == "unlimited" || parse_duration(text).has_value(); }));
  command.add_flag("-F,--function", flags.function, "Give each frame the first line of its function");
  command.add_flag("--nolineno", flags.nolineno, "Give frames no line");
  command.add_flag("-t,--threads", flags.record.style.threads, "Root each stack in its thread");
  command.add_flag("--capture", flags.capture, "Show the command's output only if it fails");
  command.add_flag("--hideprogress")->description("Changes nothing: no progress is shown");
}

void add_dump(CLI::App& app, Flags& flags) {
  CLI::App& command = add_command(app, "dump", "Print the stack of every thread", flags);
  command.add_option("-c,--core", flags.dump.core, "The core file to read, in place of --pid")->type_name("FILE");
  command.add_flag("-l,--locals", flags.dump.locals, "Show arguments and local variables");
  command.add_flag("-j,--json", flags.dump.json, "Print JSON");
}

// py-spy takes any start of a command's name, and `help COMMAND`.
void spell_out_command(Arguments& arguments) {
  for (const std::string_view name : {"record", "top", "dump", "help"}) {
    if (!arguments.empty() && !arguments[0].empty() && name.starts_with(arguments[0])) arguments[0] = name;
  }
  if (arguments.empty() || arguments[0] != "help") return;
  arguments.erase(arguments.begin());
  arguments.emplace_back("--help");
}

int wrong_usage(const std::string& problem) {
  std::cerr << fmt::format("error: {}. See `py-spy --help`.\n", printable(problem));
  return kWrongUsage;
}

std::optional<NativeOptions> native_options(const Flags& flags) {
  if (!flags.native) return std::nullopt;
  // A core has the registers of every thread, as a pause would give them.
  return NativeOptions{false, flags.dump.core.empty() ? Pausing::Never : Pausing::Always, {}};
}

SessionOptions session_options(const Flags& flags) {
  SessionOptions session;
  session.pid = flags.pid;
  if (flags.pid == 0) session.command = flags.program;
  session.owns_command = true;
  session.captures_output = flags.capture;
  session.recorder.rate = flags.rate;
  session.recorder.duration = flags.duration;
  session.recorder.mode = flags.gil ? Mode::Gil : Mode::Wall;
  session.recorder.subprocesses = flags.subprocesses;
  session.recorder.native = native_options(flags);
  session.recorder.tells_threads_apart = true;
  session.recorder.reads_states = !flags.idle;
  session.filter.shows_idle = true;
  if (flags.idle) return session;
  // py-spy calls a thread active if the kernel says that it runs or could run.
  for (const State state : {State::Cpu, State::RunQueue})
    session.filter.where.push_back({std::string(kStateTag), std::string(state_name(state))});
  return session;
}

int run_dump(Flags& flags) {
  if (flags.pid == 0 && flags.dump.core.empty()) return wrong_usage("give --pid N or --core FILE");
  flags.dump.pid = flags.pid;
  flags.dump.subprocesses = flags.subprocesses;
  flags.dump.full_filenames = flags.full_filenames;
  flags.dump.native = native_options(flags);
  // File capabilities are for reading live processes, not the files that the caller names.
  std::optional<platform::WithoutFileCapabilities> as_caller;
  if (!flags.dump.core.empty()) as_caller.emplace();
  return dump(flags.dump);
}

int run_record(Flags& flags) {
  if (flags.function && flags.nolineno) return report({ErrorKind::Usage, "give --function or --nolineno, not both."});
  flags.record.session = session_options(flags);
  flags.record.style.lines = flags.nolineno ? Lines::None : flags.function ? Lines::First : Lines::Current;
  flags.record.full_filenames = flags.full_filenames;
  return record(flags.record);
}

}  // namespace

int run(Arguments arguments, const Arguments& program, const std::string& our_version) {
  Flags flags;
  CLI::App app("pystack-sample, with the commands, flags and defaults of py-spy.", std::string(kName));
  app.set_version_flag("-V,--version", fmt::format("py-spy 0.4.2 (pystack-sample {})", our_version));
  app.require_subcommand(1);
  add_record(app, flags);
  CLI::App& top = add_sampling_command(app, "top", "Show the busiest functions and threads, live", flags);
  add_time(top, "--delay", flags.delay, "Seconds between updates (default 1)");
  add_dump(app, flags);
  spell_out_command(arguments);
  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError& error) {
    return wrong_usage(error.what() + std::string(". A command with flags of its own goes after `--`"));
  } catch (const CLI::ParseError& error) {
    return wrong_usage(error.what());
  }
  if (app.got_subcommand("dump")) return program.empty() ? run_dump(flags) : wrong_usage("dump takes no command");
  flags.program.insert(flags.program.end(), program.begin(), program.end());
  if (flags.pid == 0 && flags.program.empty()) return wrong_usage("give --pid N, or a command to start");
  if (app.got_subcommand("record")) return run_record(flags);
  TopOptions options;
  options.session = session_options(flags);
  options.interval = flags.delay;
  return show_top(options);
}

}  // namespace pystack::cli::py_spy
