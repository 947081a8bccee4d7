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

namespace pystack::cli {
namespace {

using namespace std::chrono_literals;

// For the progress line, and to notice SIGUSR1.
constexpr Duration kLookPeriod = 200ms;
constexpr Duration kRetryPeriod = 10ms;

class Recorder {
 public:
  Recorder(const RecordOptions& options, Outputs outputs)
      : options_(options), outputs_(std::move(outputs)), session_(with_stall_report(options.session), outputs_) {}

  int run() {
    const int status = session_.run([&](Sampler& sampler) {
      start_ = sampler.start();
      if (options_.period) rotation_hook_.emplace(options_.rotation_hook);
      sample(sampler);
      if (progress_shown_) std::cerr << "\r\x1b[K";
      Result<void> written;
      session_.supervisor().run_interruptibly([&] {
        if (writing_.valid()) writing_.get();
        written = write_last();
        rotation_hook_.reset();
      });
      return written;
    });
    session_.end(status);
    return status;
  }

 private:
  SessionOptions with_stall_report(SessionOptions options) {
    options.sampler.report_stall = [this](const Stall& stall) {
      ++stalls_;
      std::cerr << (progress_shown_ ? "\x1b[K" : "") +
                       describe_stall(stall, stall.start - start_, session_.profile().stacks);
    };
    return options;
  }

  // While the last write is not done, the samples stay where they are: a period grows longer, and none is dropped.
  void sample(Sampler& sampler) {
    platform::Supervisor& supervisor = session_.supervisor();
    Instant period_end = options_.period ? start_ + *options_.period : Instant::max();
    bool is_due = false;
    while (sampler.run_until(std::min(supervisor.now() + (is_due ? kRetryPeriod : kLookPeriod), period_end))) {
      const Instant now = supervisor.now();
      is_due = supervisor.take_request_to_write() || is_due || now >= period_end;
      if (now >= period_end) period_end += ((now - period_end) / *options_.period + 1) * *options_.period;
      if (is_due && (!writing_.valid() || writing_.wait_for(0s) == std::future_status::ready)) {
        is_due = false;
        begin_write(sampler);
      } else {
        show_progress(now);
      }
    }
  }

  void begin_write(Sampler& sampler) {
    if (writing_.valid()) writing_.get();
    if (progress_shown_) std::cerr << "\x1b[K";
    if (session_.profile().sample_count() == 0) {
      // An empty profile must neither replace an earlier file nor hide that there is no Python.
      if (!options_.period) return warn("there is no sample to write yet.");
      if (session_.follower().failure()) return;
    }
    const auto take = std::make_shared<Take>();
    if (options_.period) {
      *take = sampler.end_period();
    } else {
      session_.supervisor().run_interruptibly([&] { take->profile = session_.follower().copy_so_far(); });
    }
    writing_ = platform::run_in_background([this, take] {
      Profile profile = session_.named_and_filtered(std::move(*take));
      std::cerr << describe_period(profile);
      const Result<void> written =
          options_.period ? write_period(std::move(profile)) : write_so_far(std::move(profile));
      if (!written) warn(written.error().message);
      if (!written && options_.period) ++periods_failed_;
    });
  }

  // A loss or a warning that stays the same is told only once.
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
    const Recording& recording = session_.profile().recording;
    const std::string state =
        now < start_ ? "waiting out --delay"
        : session_.follower().is_waiting()
            ? "waiting for Python"
            : fmt::format("{} ticks, {} missed", with_commas(recording.ticks), with_commas(recording.missed_ticks));
    std::cerr << fmt::format("\x1b[K{:.1f} s: {}. Ctrl-C ends the recording.\r",
                             std::chrono::duration<double>(now - start_).count(), state);
    progress_shown_ = true;
  }

  Result<void> write_last() {
    const std::optional<Error> failure = session_.follower().failure();
    const bool is_empty = periods_ == 0 && session_.profile().sample_count() == 0;
    if (failure && is_empty) return tl::make_unexpected(*failure);
    Profile profile = session_.named_and_filtered(session_.follower().take());

    const bool is_worth_a_file = periods_ == 0 || profile.recording.ticks > 0;
    if (is_worth_a_file) std::cerr << (options_.period ? describe_period(profile) : summarize(profile));
    if (options_.session.sampler.stall_limit) std::cerr << fmt::format("Stalls: {}\n", with_commas(stalls_));
    if (failure) warn("a part of the run is missing: " + failure->message);
    if (periods_ == 0 && profile.sample_count() == 0) {
      warn(fmt::format("the profile is empty: {}", is_empty ? why_empty(profile) : "the filters left no sample."));
    }
    if (!options_.period) return session_.write(std::move(profile), outputs_);
    if (is_worth_a_file) TRY(write_period(std::move(profile)));
    if (periods_failed_ == 0) return {};
    return fail(ErrorKind::File, fmt::format("{} of {} periods could not be written. The warnings above say why.",
                                             with_commas(periods_failed_), with_commas(periods_)));
  }

  [[nodiscard]] const char* why_empty(const Profile& profile) const {
    const SamplerOptions& sampler = options_.session.sampler;
    if (sampler.delay && profile.recording.seconds == 0) return "the run ended within --delay. Try a shorter one.";
    if (sampler.mode != Mode::Wall) return "no thread was seen running. `--mode wall` shows where they wait.";
    return sampler.tasks ? "no asyncio task or greenlet was seen. Without --tasks, threads are sampled."
                         : "no tick fell while Python code ran. Try a longer run or a higher --rate.";
  }

  const RecordOptions& options_;
  Outputs outputs_;
  Session session_;
  bool progress_shown_ = false;
  Instant start_;
  std::uint64_t stalls_ = 0;

  // These belong to whichever thread is writing.
  PeriodNames names_{outputs_.paths()};
  std::optional<RotationHook> rotation_hook_;
  std::vector<std::string> losses_;  // Of the last period.
  std::uint64_t periods_ = 0;
  std::uint64_t periods_failed_ = 0;
  std::future<void> writing_;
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
  return Recorder(options, std::move(*outputs)).run();
}

}  // namespace pystack::cli
