#include "cli/commands/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <utility>

#include "base/text.h"
#include "base/warning.h"
#include "cli/commands/period_names.h"
#include "cli/commands/stall_text.h"
#include "cli/exit_status.h"
#include "formats/text/summary.h"
#include "profile/threads.h"
#include "record/rotation.h"

namespace pystack::cli {
namespace {

// The outputs and the messages of `record`.
class RecordCommand {
 public:
  RecordCommand(const RecordOptions& options, Outputs outputs)
      : options_(options), outputs_(std::move(outputs)), session_(options.session, outputs_) {
    if (!options.stall_limit) return;
    const std::chrono::duration<double> period(1 / options.session.recorder.rate);
    recorder_.add_sink(stall_watch_.emplace(*options.stall_limit, std::chrono::duration_cast<Duration>(period),
                                            [this](const Stall& stall) { report_stall(stall); }));
  }

  int run() {
    const int status = session_.run([&] {
      if (options_.period) rotation_hook_.emplace(options_.rotation_hook);
      Rotation rotation(recorder_, session_.supervisor(), options_.period,
                        {[this](TakenProfile taken) { write_meanwhile(std::move(taken)); },
                         [this] { return may_write(); }, [this](Instant now) { show_progress(now); }});
      rotation.run();
      if (progress_shown_) std::cerr << "\r\x1b[K";
      Result<void> written;
      session_.supervisor().run_interruptibly([&] {
        rotation.wait_for_write();
        written = write_last();
        rotation_hook_.reset();
      });
      return written;
    });
    session_.end(status);
    return status;
  }

 private:
  void report_stall(const Stall& stall) {
    ++stalls_;
    std::cerr << (progress_shown_ ? "\x1b[K" : "") +
                     describe_stall(stall, stall.start - recorder_.start(), recorder_.profile().stacks);
  }

  // An empty profile must neither replace an earlier file nor hide that there is no Python.
  bool may_write() {
    if (progress_shown_) std::cerr << "\x1b[K";
    if (recorder_.has_samples()) return true;
    if (!options_.period) warn("there is no sample to write yet.");
    return options_.period && !recorder_.failure();
  }

  void write_meanwhile(TakenProfile taken) {
    Profile profile = session_.named_and_filtered(std::move(taken));
    std::cerr << describe_period(profile);
    const Result<void> written = options_.period ? write_period(std::move(profile)) : write_so_far(std::move(profile));
    if (!written) warn(written.error().message);
    if (!written && options_.period) ++periods_failed_;
  }

  // A loss or warning that is unchanged since the previous period is not printed again.
  std::string describe_period(const Profile& profile) {
    const std::vector<std::string> told = std::exchange(losses_, describe_losses(profile.recording));
    std::string text = describe_recording(profile) + '\n';
    for (const std::string& line : losses_) {
      if (std::count(told.begin(), told.end(), line) == 0) text += line + '\n';
    }
    return text;
  }

  Result<void> write_so_far(Profile profile) {
    Outputs outputs = outputs_.rewritable();
    return session_.write(std::move(profile), outputs);
  }

  Result<void> write_period(Profile profile) {
    ++periods_;
    const Recording recording = profile.recording;
    Outputs outputs =
        outputs_.renamed(names_.next(std::chrono::time_point_cast<std::chrono::seconds>(recording.start)));
    Result<void> written = session_.write(std::move(profile), outputs);
    rotation_hook_->add(outputs.written(), recording);
    return written;
  }

  // The cursor goes back to the start of the line, so that a launched command's output writes over it.
  void show_progress(Instant now) {
    if (!platform::shows_progress()) return;
    const Recording& recording = recorder_.profile().recording;
    const std::string state =
        now < recorder_.start() ? "waiting out --delay"
        : recorder_.is_waiting()
            ? "waiting for Python"
            : fmt::format("{} ticks, {} missed", with_commas(recording.ticks), with_commas(recording.missed_ticks));
    std::cerr << fmt::format("\x1b[K{:.1f} s: {}. Ctrl-C ends the recording.\r",
                             std::chrono::duration<double>(now - recorder_.start()).count(), state);
    progress_shown_ = true;
  }

  Result<void> write_last() {
    const std::optional<Error> failure = recorder_.failure();
    const bool is_empty = periods_ == 0 && !recorder_.has_samples();
    if (failure && is_empty) return tl::make_unexpected(*failure);
    Profile profile = session_.named_and_filtered(recorder_.take());

    const bool is_worth_a_file = periods_ == 0 || profile.recording.ticks > 0;
    if (is_worth_a_file)
      std::cerr << (options_.period ? describe_period(profile) : summarize(profile, options_.session.grouping.keys));
    if (options_.stall_limit) std::cerr << fmt::format("Stalls: {}\n", with_commas(stalls_));
    if (failure) warn("a part of the run is missing: " + failure->message);
    for (const VariableTag& tag : options_.session.recorder.variable_tags) {
      if (periods_ > 0 || count_values(profile.tags, tag.key) > 0) continue;
      warn(fmt::format("the tag {} never had a value. Check the names in its --tag against `dump --locals`.", tag.key));
    }
    if (periods_ == 0 && profile.empty()) {
      warn(fmt::format("the profile is empty: {}",
                       profile.recording.filtered_out == 0 ? why_empty(profile) : "the filters left no sample."));
    }
    if (!options_.period) return session_.write(std::move(profile), outputs_);
    if (is_worth_a_file) TRY(write_period(std::move(profile)));
    if (periods_failed_ == 0) return {};
    return fail(ErrorKind::File, fmt::format("{} of {} periods could not be written. The warnings above say why.",
                                             with_commas(periods_failed_), with_commas(periods_)));
  }

  [[nodiscard]] const char* why_empty(const Profile& profile) const {
    const RecorderOptions& recorder = options_.session.recorder;
    if (recorder.delay && profile.recording.seconds == 0) return "the run ended within --delay. Try a shorter one.";
    if (recorder.mode == Mode::Memory)
      return "no memory became resident and stayed. `dump --heap` shows what is there.";
    if (recorder.mode != Mode::Wall) return "no thread was seen running. `--mode wall` shows where they wait.";
    return recorder.tasks ? "no asyncio task or greenlet was seen. Without --tasks, threads are sampled."
                          : "no tick fell while Python code ran. Try a longer run or a higher --rate.";
  }

  const RecordOptions& options_;
  Outputs outputs_;
  std::optional<StallWatch> stall_watch_;
  Session session_;
  Recorder& recorder_ = session_.recorder();
  bool progress_shown_ = false;
  std::uint64_t stalls_ = 0;

  // These members are used only by the thread that is currently writing the outputs.
  PeriodNames names_{outputs_.paths()};
  std::optional<RotationHook> rotation_hook_;
  std::vector<std::string> losses_;  // Reported for the previous period.
  std::uint64_t periods_ = 0;
  std::uint64_t periods_failed_ = 0;
};

Result<Outputs> prepare_outputs(const RecordOptions& options) {
  std::vector<std::string> paths = options.session.outputs;
  const std::string& format = options.session.format;
  if (options.period && paths.empty()) {
    const Format* named = format_named(format);
    paths.push_back(fmt::format("pystack-sample{}", extension_of(named ? *named : *format_named("pprof"))));
  }
  if (options.period && !std::all_of(paths.begin(), paths.end(), platform::can_be_rewritten)) {
    return fail(ErrorKind::Usage,
                "--rotate writes files, which it names after -o. Give one such as `-o profiles/app.pb.gz`.");
  }
  return Outputs::prepare(paths, format);
}

}  // namespace

int record(const RecordOptions& options) {
  Result<Outputs> outputs = prepare_outputs(options);
  if (!outputs) return report(outputs.error(), !options.session.command.empty());
  return RecordCommand(options, std::move(*outputs)).run();
}

}  // namespace pystack::cli
