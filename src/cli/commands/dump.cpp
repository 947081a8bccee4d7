#include "cli/commands/dump.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/warning.h"
#include "cli/commands/dump_taker.h"
#include "cli/exit_status.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"
#include "dump/render/folding.h"
#include "dump/saved/saved_dumps.h"
#include "formats/read_profile.h"

namespace pystack::cli {
namespace {

constexpr int kHung = 1;

using Note = std::function<void(const Error&)>;

std::vector<Dump> saved_dumps(const std::vector<std::string>& paths, const Note& note) {
  SavedDumps saved;
  for (const std::string& path : paths) {
    const std::string name = path == "-" ? "stdin" : path;
    const Result<std::size_t> skipped =
        read_text(path).and_then([&](const auto& text) { return saved.add(text, name); });
    if (!skipped) note(skipped.error());
    if (skipped.value_or(0) > 0) {
      warn(fmt::format("{}: lines that are no part of a dump, and may say why a host is missing: {}", printable(name),
                       with_commas(*skipped)));
    }
  }
  return std::move(saved).take();
}

std::vector<Dump> new_dumps(const DumpOptions& options, const Note& note) {
  DumpRequest request{
      .pause = options.blocking, .locals = options.locals, .secrets = options.secrets, .native = options.native};
  if (!options.json && !options.full) request.hidden_in_summary = folded_frames;
  DumpTaker taker({request, options.subprocesses, !options.subprocesses, !options.json, options.look, options.heap},
                  note);
  if (!options.core.path.empty()) {
    std::vector<Dump> dumps;
    Result<Dump> dump = taker.dump_of_core(options.core);
    dump ? dumps.push_back(std::move(*dump)) : note(dump.error());
    return dumps;
  }
  for (const Pid pid : options.pids) taker.add_named(pid);
  for (const std::string& pattern : options.patterns) taker.add_matching(pattern);
  return std::move(taker).finish();
}

}  // namespace

int dump(const DumpOptions& options) {
  platform::expect_burst_of_allocations();
  int status = 0;
  const Note note = [&](const Error& error) {
    const int reported = report(error);
    if (status == 0) status = reported;
  };
  const std::vector<Dump> dumps = options.saved.empty() ? new_dumps(options, note) : saved_dumps(options.saved, note);
  const WaitNetwork network(dumps);
  const Verdict verdict = verdict_on(network);
  const TextStyle style{platform::shows_colour(), options.full};
  const Result<void> printed = platform::prepare_output("-").and_then([&](const auto& output) {
    return output->write([&](std::ostream& out) {
      options.json ? write_dump_json(network, verdict, out) : write_dump_text(network, verdict, style, out);
    });
  });
  if (!printed) note(printed.error());
  return options.fails_on_hang && verdict.status == Verdict::Status::Hung ? kHung : status;
}

}  // namespace pystack::cli
