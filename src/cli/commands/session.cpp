#include "cli/commands/session.h"

#include "cli/exit_status.h"
#include "snapshot/family.h"

namespace pystack::cli {
namespace {

RecorderOptions options_for(const SessionOptions& session, const Outputs& outputs) {
  RecorderOptions options = session.recorder;
  options.keep_timeline = outputs.want_threads_and_times();
  if (options.keep_timeline || session.grouping.by_thread || !session.filter.threads.empty()) options.read_tags = true;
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
  return options_.filter.empty() ? std::move(profile) : filtered(profile, options_.filter);
}

Result<void> Session::write(Profile profile, Outputs& outputs) const {
  std::unique_lock lock(sources_mutex_);
  const SourceFinder sources = sources_;
  lock.unlock();
  sources.fill(profile, options_.recorder.secrets);
  const Grouping grouping = options_.grouping;
  if (grouping.by_thread || grouping.by_function) profile = regroup(profile, grouping);
  return outputs.write(profile);
}

}  // namespace pystack::cli
