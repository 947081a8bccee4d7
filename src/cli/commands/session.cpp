#include "cli/commands/session.h"

#include "cli/exit_status.h"
#include "snapshot/family.h"

namespace pystack::cli {
namespace {

RecorderOptions options_for(const SessionOptions& session, const Outputs& outputs) {
  RecorderOptions options = session.recorder;
  options.keep_timeline = outputs.want_threads_and_times();
  options.tells_threads_apart = options.tells_threads_apart || options.keep_timeline;
  options.reads_states = options.reads_states || outputs.want_states();
  return options;
}

}  // namespace

Session::Session(SessionOptions options, const Outputs& outputs)
    : options_(std::move(options)),
      recorder_(*tree_, *supervisor_, options_for(options_, outputs),
                [this](Pid pid, StackTable& stacks) { return attach(pid, stacks); }),
      wants_sources_(!options_.no_source && outputs.want_sources()) {}

Result<std::unique_ptr<PythonProcess>> Session::attach(Pid pid, StackTable& stacks) {
  Result<std::unique_ptr<PythonProcess>> process = PythonProcess::attach(*tree_, pid, stacks, &runtimes_);
  if (process && wants_sources_) {
    const std::scoped_lock lock(sources_mutex_);
    sources_.watch(pid);
  }
  return process;
}

int Session::run(const std::function<Result<void>()>& sample) {
  const bool with_command = !options_.command.empty();
  if (with_command) {
    const Result<Pid> pid = supervisor_->launch(options_.command);
    if (!pid) return report(pid.error(), true);
    command_pid_ = *pid;
    recorder_.follow_launched(*pid, command_text(options_.command, options_.recorder.secrets));
  } else if (const Result<void> attached = recorder_.follow_running(options_.pid); !attached) {
    return report(with_python_descendants(attached.error(), *tree_, options_.pid));
  }
  const Result<void> sampled = sample();
  const int our_status = sampled ? 0 : report(sampled.error(), with_command);
  const int status = with_command ? supervisor_->wait_for_command() : 0;
  return status != 0 ? status : our_status;
}

void Session::end(int status, const std::function<void()>& job) {
  supervisor_->wait_for_readers(
      [&] {
        job();
        messages_.finish();
      },
      status);
}

Profile Session::named_and_filtered(TakenProfile taken) const {
  Profile profile = std::move(taken).named();
  profile.recording.shows_idle = options_.filter.shows_idle;
  return options_.filter.empty() ? std::move(profile) : filtered(profile, options_.filter);
}

SourceFinder Session::sources() const {
  const std::scoped_lock lock(sources_mutex_);
  return sources_;
}

Result<void> Session::write(Profile profile, Outputs& outputs) const {
  sources().fill(profile, options_.recorder.secrets);
  if (!options_.grouping.empty()) profile = regroup(profile, options_.grouping);
  return outputs.write(profile);
}

}  // namespace pystack::cli
