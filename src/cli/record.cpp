#include "cli/record.h"

#include <fmt/format.h>

#include <iostream>

#include "base/text.h"
#include "cli/exit_status.h"
#include "cli/outputs.h"
#include "output/summary.h"
#include "sampler/sampler.h"
#include "snapshot/family.h"

namespace pystack::cli {
namespace {

class Recorder {
 public:
  Recorder(RecordOptions options, Outputs outputs) : options_(std::move(options)), outputs_(std::move(outputs)) {
    options_.sampler.report_stall = [this](const Stall& stall) {
      ++stalls_;
      std::cerr << (progress_shown_ ? "\x1b[K" : "") + describe_stall(stall, stall.start - start_, profile_.stacks);
    };
  }

  int attach() {
    const Result<void> attached = follower_.attach(options_.pid);
    if (!attached) return report(with_python_descendants(attached.error(), *tree_, options_.pid));
    const Result<void> recorded = sample_and_write();
    return recorded ? 0 : report(recorded.error());
  }

  int launch() {
    const Result<Pid> pid = supervisor_->launch(options_.command);
    if (!pid) return report(pid.error(), true);
    profile_.recording.subject = fmt::format("{}", fmt::join(options_.command, " "));
    follower_.await(*pid);
    const Result<void> recorded = sample_and_write();
    const int our_status = recorded ? 0 : report(recorded.error(), true);
    const int status = supervisor_->wait_for_command();
    return status != 0 ? status : our_status;
  }

 private:
  // The cursor goes back to the start of the line, so that a launched command's output writes over it.
  void show_progress() {
    if (!platform::shows_progress()) return;
    const Recording& recording = profile_.recording;
    const std::string ticks =
        fmt::format("{} ticks, {} missed", with_commas(recording.ticks), with_commas(recording.missed_ticks));
    std::cerr << fmt::format("\x1b[K{:.1f} s: {}. Ctrl-C ends the recording.\r", recording.seconds,
                             follower_.is_waiting() ? "waiting for Python" : ticks);
    progress_shown_ = true;
  }

  Result<void> sample_and_write() {
    start_ = supervisor_->now();
    run_sampler(follower_, *supervisor_, options_.sampler, profile_.recording, [&] { show_progress(); });
    if (progress_shown_) std::cerr << "\r\x1b[K";
    if (options_.sampler.native) supervisor_->run_interruptibly([&] { follower_.name_native_frames(); });
    const std::optional<Error> failure = follower_.failure();
    const bool is_empty = profile_.total_counts()[kEmptyStack] == 0;
    if (failure && is_empty) return tl::make_unexpected(*failure);

    std::cerr << summarize(profile_);
    if (options_.sampler.stall_limit) std::cerr << fmt::format("Stalls: {}\n", with_commas(stalls_));
    if (failure) warn("a part of the run is missing: " + failure->message);
    if (is_empty) warn(why_empty());
    const Grouping grouping = options_.grouping;
    if (grouping.by_thread || grouping.by_function) profile_ = regroup(profile_, grouping);
    Result<void> written;
    supervisor_->run_interruptibly([&] { written = outputs_.write(profile_); });
    return written;
  }

  [[nodiscard]] const char* why_empty() const {
    if (options_.sampler.tasks && options_.sampler.mode == Mode::Wall) {
      return "the profile is empty: no asyncio task or greenlet was seen. Without --tasks, threads are sampled.";
    }
    return options_.sampler.mode == Mode::Wall
               ? "the profile is empty: no tick fell while Python code ran. Try a longer run or a higher --rate."
               : "the profile is empty: no thread was seen running. `--mode wall` shows where they wait.";
  }

  RecordOptions options_;
  Outputs outputs_;
  std::unique_ptr<ProcessTree> tree_ = platform::process_tree();
  std::unique_ptr<platform::Supervisor> supervisor_ = platform::supervisor();
  Profile profile_;
  Follower follower_{*tree_, *supervisor_, options_.sampler, profile_};
  bool progress_shown_ = false;
  Instant start_;
  std::uint64_t stalls_ = 0;
};

}  // namespace

int record(const RecordOptions& options) {
  const bool with_command = !options.command.empty();
  Result<Outputs> outputs = Outputs::prepare(options.outputs, options.format);
  if (!outputs) return report(outputs.error(), with_command);
  Recorder recorder(options, std::move(*outputs));
  return with_command ? recorder.launch() : recorder.attach();
}

}  // namespace pystack::cli
