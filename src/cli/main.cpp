// Defines the command line. Each subcommand is implemented in cli/commands, except `generate` in cli/generate.
#include <fmt/format.h>
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "base/source_path.h"
#include "base/warning.h"
#include "cli/commands/diff.h"
#include "cli/commands/dump.h"
#include "cli/commands/record.h"
#include "cli/commands/tag_choice.h"
#include "cli/commands/top.h"
#include "cli/duration.h"
#include "cli/exit_status.h"
#include "cli/filter_grammar.h"
#include "cli/generate/generate.h"
#include "cli/grammar.h"
#include "cli/py_spy/grammar.h"
#include "cli/report_grammar.h"
#include "cli/watch_grammar.h"
#include "formats/formats.h"
#include "platform/platform.h"
#include "platform/privileges.h"

namespace pystack::cli {
namespace {

constexpr int kSamplesInStall = 4;
constexpr std::size_t kLongestLabel = 1024;

struct NativeFlags {
  bool native = false;
  bool all = false;
  bool debuginfod = false;

  void add_to(CLI::App& command) {
    command.add_flag("-n,--native", native, "Interleave C, C++, Rust and JIT frames");
    command.add_flag("--native-all", all, "The same, with the interpreter's own plumbing");
    command.add_flag("--debuginfod", debuginfod, "Get missing debug files from the servers in DEBUGINFOD_URLS");
  }

  [[nodiscard]] Result<std::optional<NativeOptions>> options(const CLI::App& command, bool of_core = false) const {
    if (!native && !all && debuginfod) return fail(ErrorKind::Usage, "--debuginfod names native frames. Add --native.");
    if (!native && !all) return std::nullopt;
    NativeOptions options{all, Pausing::IfHarmless, {}};
    if (command.count("--nonblocking") > 0) options.pausing = Pausing::Never;
    // A core has the registers of every thread, as a pause would give them.
    if (command.count("--blocking") > 0 || of_core) options.pausing = Pausing::Always;
    if (const auto refusal = options.pausing == Pausing::Always ? std::nullopt : platform::stack_sampling_refusal()) {
      warn("running threads will have no native frames, because " + *refusal +
           " Or add --blocking, which pauses them.");
    }
    if (debuginfod) {
      TRY_SET(auto fetch, platform::debug_file_server());
      // libdebuginfod reads and writes files that the caller's environment names, so it must not have our capabilities.
      options.fetch_debug_file = [fetch = std::move(fetch)](const std::string& build_id) {
        const platform::WithoutFileCapabilities as_caller;
        return fetch(build_id);
      };
    }
    return options;
  }
};

void add_pause_options(CLI::App& command, bool& blocking, const std::string& description) {
  CLI::Option* pause = command.add_flag("--blocking", blocking, description);
  command.add_flag("--nonblocking")
      ->description("Never pause the target (always the default on Linux)")
      ->excludes(pause);
}

void add_sampler_options(CLI::App& command, RecorderOptions& options) {
  command.add_option("-r,--rate", options.rate, "Mean samples per second (default 1000)")
      ->type_name("HZ")
      ->check(rate());
  add_time(command, "-d,--duration", options.duration, "Stop after this long: 10, 2.5s, 500ms, 5m");
  CLI::Option* mode =
      command
          .add_option_function<std::string>(
              "--mode",
              [&](const std::string& name) {
                for (const Mode next : {Mode::Wall, Mode::Cpu, Mode::Gil, Mode::Memory}) {
                  if (name == mode_name(next)) options.mode = next;
                }
              },
              "Every thread (default), those that run, the one that holds the GIL, or the memory that stays")
          ->type_name("MODE")
          ->check(CLI::IsMember({"wall", "cpu", "gil", "memory"}));
  command
      .add_flag_callback(
          "-g,--gil", [&] { options.mode = Mode::Gil; }, "The same as --mode gil")
      ->excludes(mode);
  command.add_flag("-s,--subprocesses", options.subprocesses, "Follow children, those that start later too");
  command.add_flag("--tasks", options.tasks, "Sample asyncio tasks and greenlets, each under those that await it");
  add_pause_options(command, options.blocking, "Pause the target for each sample");
}

bool is_label(const std::string& text) {
  const std::size_t end = text.find('=');
  return end != std::string::npos && is_tag_key(text.substr(0, end)) && end + 1 < text.size() &&
         text.size() <= kLongestLabel;
}

// Adds the options that `record` and `top` share. Returns a function to call after parsing, which completes `options`,
// and returns an exit status if they are invalid.
std::function<std::optional<int>(const Arguments&)> add_session_options(CLI::App& command, SessionOptions& options,
                                                                        const std::string& about_output) {
  command.add_option("-p,--pid", options.pid, "The process to attach to")->type_name("PID")->check(process_id());
  add_sampler_options(command, options.recorder);
  const auto flags = std::make_shared<NativeFlags>();
  flags->add_to(command);
  command.add_option("-o,--output", options.outputs, about_output)->type_name("FILE")->allow_extra_args(false);
  command.add_option("-f,--format", options.format, list_formats() + ". Default: by the extension")
      ->type_name("FORMAT");
  add_source_options(command, options.source_folders, options.no_source,
                     "A folder with source text that the target lacks, for the HTML report. Repeatable");
  add_ready_option(command, options.recorder.on_first_sample);
  add_secrets_option(command, options.recorder.secrets);
  command
      .add_option_function<Arguments>(
          "--label",
          [&](const Arguments& labels) {
            for (const std::string& label : labels) {
              options.recorder.labels[label.substr(0, label.find('='))] = label.substr(label.find('=') + 1);
            }
          },
          "Save this with the profile. Repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->check(must_be("KEY=VALUE, of at most 1024 bytes, with a key such as `region` or `k8s.pod_name`", is_label));
  command
      .add_option(
          "--tag", options.tags,
          "Also read opcode, callee or exception; KEY=FUNCTION:VARIABLE.ATTRIBUTE; or KEY=@CONTEXTVAR. Repeatable")
      ->type_name("TAG")
      ->allow_extra_args(false);
  add_filter_options(command, options.filter, options.grouping);
  command.footer("In place of --pid, end with `-- COMMAND...` to start the program.");

  return [&command, &options, flags](const Arguments& program) -> std::optional<int> {
    const bool with_program = !program.empty();
    const Result<std::optional<NativeOptions>> native = flags->options(command);
    if (!native) return report(native.error(), with_program);
    options.recorder.native = *native;
    options.command = program;
    if (options.recorder.native && options.recorder.tasks) {
      return misuse("a suspended task has no native frames: give --native or --tasks", with_program);
    }
    if (options.recorder.mode == Mode::Memory && options.recorder.tasks) {
      return misuse("only a task that runs touches memory, and its thread shows it: leave out --tasks", with_program);
    }
    if (options.filter.shows_idle && options.recorder.mode != Mode::Wall) {
      return misuse("--idle shows waits, which only --mode wall records. Give one of the two", with_program);
    }
    if (const Result<void> chosen = choose_tags(options); !chosen) return misuse(chosen.error().message, with_program);
    if ((options.pid != 0) == with_program) return misuse("give either --pid N or `-- COMMAND`", with_program);
    return std::nullopt;
  };
}

void add_long_run_options(CLI::App& command, RecordOptions& options) {
  add_time(command, "--delay", options.session.recorder.delay, "Wait this long before the first sample");
  CLI::Option* rotate = add_time(command, "--rotate", options.period, "Write a new file for each period this long");
  CLI::Option* on_rotate = command
                               .add_option("--on-rotate", options.rotation_hook.command,
                                           "Run this shell command on each file, which is its $1")
                               ->type_name("COMMAND")
                               ->needs(rotate);
  add_time(command, "--on-rotate-timeout", options.rotation_hook.time_limit, "Kill it after this long (default 30s)")
      ->needs(on_rotate);
  command
      .add_option("--keep", options.rotation_hook.most_kept,
                  "Leave the files of only the last N periods. 0 removes each once --on-rotate has succeeded")
      ->type_name("N")
      ->check(must_be("a count", [](const std::string& text) { return text == "0" || is_positive_integer(text); }))
      ->needs(rotate);
}

std::optional<std::string> fault_in(const RecordOptions& options) {
  const RecorderOptions& recorder = options.session.recorder;
  if (options.stall_limit &&
      recorder.rate * std::chrono::duration<double>(*options.stall_limit).count() < kSamplesInStall) {
    return fmt::format("a stall must last for {} samples to be seen: raise --rate or --stalls", kSamplesInStall);
  }
  if (!gets_the_file(options.rotation_hook.command)) {
    return R"(the command of --on-rotate would not get the file: name it with "$1")";
  }
  if (options.rotation_hook.most_kept == 0U && options.rotation_hook.command.empty()) {
    return "--keep 0 would remove each file unread: add --on-rotate, or keep more";
  }
  for (const auto& [key, value] : options.session.recorder.labels) {
    if (!options.rotation_hook.command.empty() && value.find_first_of(",{}") != std::string::npos) {
      return fmt::format("--on-rotate gets the labels as one list: take the commas and braces out of {}", key);
    }
  }
  return std::nullopt;
}

Command add_record(CLI::App& app) {
  const auto options = std::make_shared<RecordOptions>();
  SessionOptions& session = options->session;
  CLI::App* command = app.add_subcommand("record", "Sample over time and write a profile (the default command)");
  const auto settle = add_session_options(*command, session, "Where to write, or - for stdout. Repeatable");
  command->add_flag("-t,--threads", session.grouping.by_thread, "Root each stack in its process and thread");
  command->add_flag("-F,--function", session.grouping.by_function, "Merge the lines of each function");
  add_time(*command, "--stalls", options->stall_limit,
           "Report each time that an event loop or the GIL is held this long");
  add_long_run_options(*command, *options);
  const auto run = [=](const Arguments& program) {
    if (const std::optional<int> status = settle(program)) return *status;
    if (const std::optional<std::string> fault = fault_in(*options)) return misuse(*fault, !program.empty());
    return record(*options);
  };
  return {command, run, true};
}

Command add_top(CLI::App& app) {
  const auto options = std::make_shared<TopOptions>();
  CLI::App* command = app.add_subcommand("top", "Show the busiest functions and threads, live");
  const auto settle = add_session_options(*command, options->session, "Save there, by key and at the end. Repeatable");
  add_time(*command, "--interval", options->interval, "Time between updates (default 1s)");
  command->add_flag("--lines", options->choice.by_line, "Begin with lines in place of functions");
  const Arguments columns(top::kColumnNames.begin(), top::kColumnNames.end());
  command
      ->add_option_function<std::string>(
          "--sort",
          [columns, &order = options->choice.order](const std::string& name) {
            order = static_cast<top::Column>(std::find(columns.begin(), columns.end(), name) - columns.begin());
          },
          "The column to sort by (default own)")
      ->type_name("COLUMN")
      ->check(CLI::IsMember(columns));
  command->add_option("--rows", options->rows, "Rows of a snapshot, when stdout is no terminal (default 20)")
      ->type_name("N")
      ->check(positive_integer("a count above zero"));
  const auto run = [=](const Arguments& program) {
    if (options->session.recorder.mode == Mode::Memory)
      return misuse("top shows time. For memory, use `record --mode memory`", !program.empty());
    const std::optional<int> status = settle(program);
    return status ? *status : show_top(*options);
  };
  return {command, run, true};
}

Command add_dump(CLI::App& app) {
  const auto kept = std::make_shared<DumpOptions>();
  const auto flags = std::make_shared<NativeFlags>();
  DumpOptions& options = *kept;
  CLI::App* command = app.add_subcommand("dump", "Show what every thread and task is doing now, and why it waits");
  command->add_option("-p,--pid", options.pids, "The process to read. Repeatable")
      ->type_name("PID")
      ->check(process_id());
  command
      ->add_option("--match", options.patterns, "Read each Python whose command line matches this regular expression")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  command->add_flag("-s,--subprocesses", options.subprocesses, "Read their descendants too");
  CLI::Option* core = command->add_option("-c,--core", options.core.path, "The core file to read, perhaps compressed")
                          ->type_name("FILE")
                          ->excludes("--pid", "--match", "--subprocesses");
  command->add_option("--executable", options.core.executable, "Where the core's program is now")
      ->type_name("FILE")
      ->needs(core);
  command->add_option("--sysroot", options.core.sysroot, "The folder that stands for the core's /")
      ->type_name("DIR")
      ->needs(core);
  command->add_option("--merge", options.saved, "Judge these saved JSON dumps together, in place of live processes")
      ->type_name("FILE")
      ->excludes("--pid", "--match", "--subprocesses", "--core");
  command
      ->add_option_function<std::string>(
          "--for", [&](const std::string& text) { options.look = parse_duration(text).value_or(Duration()); },
          "How long to look, to tell stuck from busy (default at most 0.5s). 0 looks once")
      ->type_name("TIME")
      ->check(must_be(
          "0, or a time such as 2s",
          [](const std::string& text) { return text == "0" || text == "0s" || parse_duration(text).has_value(); }))
      ->excludes("--core", "--merge");
  command->add_flag("--fail-on-hang", options.fails_on_hang, "Exit with 1 if some wait is proved never to end");
  command->add_flag("-l,--locals", options.locals, "Show arguments and local variables");
  command->add_flag("--heap", options.heap, "Also say what fills the heap, and what holds it");
  add_secrets_option(*command, options.secrets);
  command->add_flag("--full", options.full, "Fold no frames, and group no stacks");
  add_pause_options(*command, options.blocking, "Pause the threads that run Python, to read them at one instant");
  command->add_flag("-j,--json", options.json, "Print JSON");
  flags->add_to(*command);
  command->get_option("--merge")->excludes("--locals", "--heap", "--blocking", "--native", "--native-all");
  const auto run = [=](const Arguments& program) {
    const auto native = flags->options(*command, !kept->core.path.empty());
    if (!native) return report(native.error(), !program.empty());
    kept->native = *native;
    if (!program.empty()) return misuse("dump takes --pid, not a command", true);
    if (kept->pids.empty() && kept->patterns.empty() && kept->core.path.empty() && kept->saved.empty()) {
      return misuse("give --pid N, --match PATTERN, --core FILE or --merge FILE...");
    }
    return dump(*kept);
  };
  return {command, run, true};
}

Command add_diff(CLI::App& app) {
  const auto options = std::make_shared<DiffOptions>();
  const auto pair = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("diff", "Compare saved profiles of two versions, and gate on a regression");
  command->add_option("files", *pair, "One run before and one after")->type_name("BEFORE AFTER");
  command->add_option("--before", options->before, "Several runs of the earlier version")->type_name("FILE");
  command->add_option("--after", options->after, "Several runs of the later one")->type_name("FILE");
  command
      ->add_option_function<std::string>(
          "--by",
          [&measure = options->measure](const std::string& name) {
            measure = name == "time" ? Measure::Time : name == "memory" ? Measure::Memory : Measure::Share;
          },
          "Each function's share of the run (default), its seconds, or its MiB (default for memory)")
      ->type_name("MEASURE")
      ->check(CLI::IsMember({"share", "time", "memory"}));
  command
      ->add_option_function<std::string>(
          "--fail-over",
          [options](const std::string& text) {
            options->is_gate = true;
            options->limit.value = std::strtod(text.c_str(), nullptr);
            options->limit.is_relative = text.ends_with('%');
          },
          "Exit with 1 if a function grew by more than the noise, and than N points of the earlier total or N% of its "
          "own")
      ->type_name("N[%]")
      ->check(
          must_be("a number of points, such as 3 or 0.5, or a percentage, such as 50%", [](const std::string& text) {
            char* end = nullptr;
            const double number = std::strtod(text.c_str(), &end);
            const std::string_view unit = end;
            return end != text.c_str() && (unit.empty() || unit == "%") && number >= 0 && std::isfinite(number);
          }));
  command->add_flag("--strict", options->limit.is_strict, "Exit with 1 if the verdict is inconclusive, too");
  command->add_option("-o,--output", options->outputs, "Where to write, beside the text on stdout. Repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command->add_option("-f,--format", options->format, list_diff_formats() + ". Default: by the extension")
      ->type_name("FORMAT");
  add_filter_options(*command, options->filter, options->grouping);
  add_source_options(*command, options->source_folders, options->no_source,
                     "A checkout of the later version, for the text of its lines. Repeatable");
  add_secrets_option(*command, options->secrets);
  const auto run = [=](const Arguments& /*program*/) {
    if (pair->size() == 2 && options->before.empty() && options->after.empty()) {
      options->before = {pair->front()};
      options->after = {pair->back()};
    } else if (!pair->empty() || options->before.empty() || options->after.empty()) {
      return misuse("give either two files, or `--before FILE... --after FILE...`");
    }
    return diff(*options);
  };
  return {command, run};
}

// Removes what follows `--`, which is not ours to parse.
Arguments take_program(Arguments& arguments) {
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  Arguments program(dashes == arguments.end() ? dashes : dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  return program;
}

// Returns the subcommand's name. If none was given, inserts the default, `record`, into the arguments.
std::string name_command(Arguments& arguments) {
  const auto first = std::find_if(arguments.begin(), arguments.end(), [](const std::string& argument) {
    return argument != "-v" && argument != "-vv" && argument != "--verbose";
  });
  const bool means_record = first == arguments.end() || (first->starts_with('-') && *first != "-h" &&
                                                         *first != "--help" && *first != "-V" && *first != "--version");
  return means_record ? *arguments.insert(arguments.begin(), "record") : *first;
}

void start_logging(int verbosity) {
  // Log through std::cerr, which `QueuedStderr` keeps from blocking during a recording.
  const auto sink = std::make_shared<spdlog::sinks::ostream_sink_mt>(std::cerr);
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("pystack-sample", sink));
  spdlog::set_pattern("%H:%M:%S.%f %v");
  spdlog::set_level(verbosity == 0 ? spdlog::level::off : verbosity == 1 ? spdlog::level::debug : spdlog::level::trace);
}

int run(Arguments arguments) {
  int verbosity = 0;
  CLI::App app("Samples the Python stacks of a running CPython from outside.", "pystack-sample");
  app.set_version_flag("-V,--version", "pystack-sample " PYSTACK_VERSION);
  app.add_flag("-v,--verbose", verbosity, "Log what is found; twice for each attempt too");
  app.fallthrough();
  app.require_subcommand(0, 1);
  const std::vector<Command> commands{
      add_record(app), add_dump(app), add_watch(app), add_top(app), add_report(app), add_diff(app), add_generate(app),
  };
  // It is here for the help and the manual. `start` gives its arguments to a grammar of its own.
  app.add_subcommand(std::string(py_spy::kName), "Take the commands, flags and defaults of py-spy");
  app.footer(
      "Examples:\n  pystack-sample --pid 4242\n  pystack-sample -- python app.py\n  pystack-sample dump --pid 4242");

  const std::string name = name_command(arguments);
  const auto command = std::find_if(commands.begin(), commands.end(),
                                    [&](const Command& next) { return next.grammar->get_name() == name; });
  const bool starts_program = command == commands.end() || command->starts_program;
  const Arguments program = starts_program ? take_program(arguments) : Arguments();
  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError& error) {
    return misuse(error.what() + std::string(starts_program ? ". A command to start goes after `--`" : ""),
                  !program.empty());
  } catch (const CLI::ParseError& error) {
    return misuse(error.what(), !program.empty());
  }
  if (command == commands.end()) return misuse("name a command first", !program.empty());
  start_logging(verbosity);
  // File capabilities are for reading live processes, not the files that the caller names.
  const auto is_given = [&](const char* flag) {
    const CLI::Option* option = command->grammar->get_option_no_throw(flag);
    return option != nullptr && !option->empty();
  };
  std::optional<platform::WithoutFileCapabilities> as_caller;
  if (!starts_program || is_given("--core") || is_given("--merge")) as_caller.emplace();
  return command->run(program);
}

// `words` begin with the name under which we were started.
int start(Arguments words) {
  const std::string name(words.empty() ? "" : base_name(words[0]));
  const bool is_named_py_spy = name == py_spy::kName || name == "py-spy.exe";
  const bool is_py_spy = is_named_py_spy || (words.size() > 1 && words[1] == py_spy::kName);
  words.erase(words.begin(), words.begin() + (words.empty() ? 0 : is_py_spy && !is_named_py_spy ? 2 : 1));
  if (is_py_spy) report_as_py_spy();
  if (const Result<void> safe = platform::limit_privileges(); !safe)
    return report(safe.error(), !take_program(words).empty());
  platform::prepare_descriptors();
  if (!is_py_spy) return run(std::move(words));
  start_logging(0);
  const Arguments program = take_program(words);
  return py_spy::run(std::move(words), program, PYSTACK_VERSION);
}

}  // namespace
}  // namespace pystack::cli

int main(int count, char** arguments) {
  try {
    return pystack::cli::start({arguments, arguments + count});
  } catch (const std::bad_alloc&) {
    std::cerr << "error: out of memory. Raise the limit of `ulimit -v`, or record in parts with --rotate.\n";
    return pystack::cli::kWeFailed;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return pystack::cli::kWeFailed;
  }
}
