#include "cli/py_spy/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "base/source_path.h"
#include "base/text.h"
#include "base/warning.h"
#include "cli/commands/dump_taker.h"
#include "cli/exit_status.h"
#include "cli/py_spy/json_formats.h"
#include "formats/collapsed/writer.h"
#include "formats/svg/writer.h"
#include "formats/text/summary.h"
#include "platform/kernel_views.h"

namespace pystack::cli::py_spy {
namespace {

struct Choice {
  std::string_view name;
  Format format;
  std::string_view extension;
  std::string_view noun;  // Scripts look for it in the last message.
};

constexpr std::array kChoices{
    Choice{"flamegraph", {"svg", write_svg, false, false, true}, "svg", "flamegraph data"},
    Choice{"raw", {"collapsed", write_collapsed, false, false, true}, "txt", "raw flamegraph data"},
    Choice{"speedscope", {"speedscope", write_speedscope, true, false}, "json", "speedscope file"},
    Choice{"chrometrace", {"chrometrace", write_chrometrace, true, false}, "json", "chrome trace"},
};

// Notes each sampled process, and its ancestors up to the first, while they can still be asked.
class Ancestry final : public SampleSink {
 public:
  Ancestry(const Session& session, Pid first) : session_(session), first_(first) {}

  void begin(const PythonProcess& process, bool /*is_new*/) override {
    const Pid first = first_ != 0 ? first_ : session_.command_pid();
    Pid pid = process.target().pid();
    processes.erase(pid);  // It may have made an exec.
    while (pid != 0 && !processes.contains(pid)) {
      const Result<std::unique_ptr<Target>> target = tree_->open(pid);
      const Pid parent = pid == first ? 0 : kernel_->facts_of(pid).parent;
      processes[pid] = {parent, target ? (*target)->command_line(Secrets::Masked) : ""};
      // An orphan's parent is not of the family.
      pid = processes[pid].parent = parent > 1 || parent == first ? parent : pid == first ? 0 : first;
    }
  }

  void add(const Tick& /*tick*/, const PythonProcess& /*process*/, std::span<const Sample> /*samples*/) override {}

  std::map<Pid, Process> processes;

 private:
  const Session& session_;
  Pid first_;
  std::unique_ptr<ProcessTree> tree_ = platform::process_tree();
  std::unique_ptr<KernelView> kernel_ = platform::kernel_view();
};

std::string default_name(const SessionOptions& session, const Choice& choice) {
  std::string time = time_now();
  if (std::filesystem::path::preferred_separator != '/') std::erase(time, ':');  // Windows allows none in a name.
  const std::string subject =
      session.command.empty() ? std::to_string(session.pid) : std::string(base_name(session.command[0]));
  return fmt::format("{}-{}.{}", subject, time, choice.extension);
}

class RecordCommand {
 public:
  RecordCommand(const RecordRequest& request, const Choice& choice, Outputs outputs)
      : request_(request), choice_(choice), outputs_(std::move(outputs)), session_(request.session, outputs_) {
    if (request.session.recorder.subprocesses) session_.recorder().add_sink(ancestry_);
  }

  int run() {
    const int status = session_.run([&] {
      say(fmt::format("Sampling process {} times a second. Ctrl-C ends the recording.",
                      request_.session.recorder.rate));
      session_.recorder().run_until(Instant::max());
      Result<void> written;
      session_.supervisor().run_interruptibly([&] { written = write(); });
      return written;
    });
    session_.end(status);
    return status;
  }

 private:
  // The prefix tells our lines from those of a command that shares stdout.
  void say(const std::string& line) const {
    std::cout << (request_.session.captures_output ? "" : "py-spy> ") + line + '\n' << std::flush;
  }

  [[nodiscard]] ShortPaths short_paths(const StackTable& stacks) const {
    std::set<std::string> files;
    for (FunctionId id = 0; id < stacks.function_count(); ++id) {
      if (stacks.function(id).kind == FrameKind::Python) files.insert(stacks.function(id).file);
    }
    return session_.sources().short_paths(std::move(files));
  }

  Result<void> write() {
    Recorder& recorder = session_.recorder();
    const std::optional<Error> failure = recorder.failure();
    if (failure && !recorder.has_samples()) return tl::make_unexpected(*failure);
    if (failure) warn("a part of the run is missing: " + failure->message);
    Profile profile = session_.named_and_filtered(recorder.take());
    profile.recording.filtered_out = 0;  // Idle threads are no loss: they were not asked for.

    Style style = request_.style;
    style.processes = std::move(ancestry_.processes);
    style.is_text = !choice_.format.has_threads_and_times;
    const bool shortens = style.is_text && !request_.full_filenames;
    const ShortPaths paths = shortens ? short_paths(profile.stacks) : ShortPaths();
    if (shortens) style.short_paths = &paths;
    profile = restyled(profile, style);

    // py-spy's command line has no --blocking.
    for (const std::string& line : describe_losses(profile.recording))
      std::cerr << line.substr(0, line.find(" (--blocking")) + '\n';
    if (profile.empty()) warn("the profile is empty: no thread was seen running. --idle shows where they wait.");
    TRY(outputs_.write(profile));
    say(fmt::format("Wrote {} to '{}'. Samples: {} Errors: {}", choice_.noun, printable(outputs_.paths()[0]),
                    profile.total().samples, profile.recording.lost));
    return {};
  }

  const RecordRequest& request_;
  const Choice& choice_;
  Outputs outputs_;
  Session session_;
  Ancestry ancestry_{session_, request_.session.pid};
};

}  // namespace

int record(const RecordRequest& request) {
  const Choice& choice =
      *std::find_if(kChoices.begin(), kChoices.end(), [&](const Choice& next) { return next.name == request.format; });
  Result<Outputs> outputs = Outputs::prepare_unannounced(
      request.output.empty() ? default_name(request.session, choice) : request.output, choice.format);
  return outputs ? RecordCommand(request, choice, std::move(*outputs)).run() : report(outputs.error());
}

}  // namespace pystack::cli::py_spy
