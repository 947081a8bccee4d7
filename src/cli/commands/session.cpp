#include "cli/commands/session.h"

#include <iostream>

#include "base/source_text.h"
#include "cli/exit_status.h"
#include "platform/privileges.h"
#include "profile/transform/python_package.h"
#include "snapshot/family.h"

namespace pystack::cli {
namespace {

RecorderOptions options_for(const SessionOptions& session, const Outputs& outputs) {
  RecorderOptions options = session.recorder;
  options.own_pid = platform::own_pid();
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

Result<void> Session::begin() {
  for (const std::string& folder : options_.source_folders) {
    const platform::WithoutFileCapabilities as_caller;
    TRY(sources_.search(folder));
  }
  if (options_.command.empty()) {
    return recorder_.follow_running(options_.pid).map_error([&](const Error& error) {
      return with_python_descendants(error, *tree_, options_.pid);
    });
  }
  if (options_.captures_output) captured_output_.reset(std::tmpfile());
  TRY_SET(command_pid_, supervisor_->launch(options_.command, captured_output_.get()));
  recorder_.follow_launched(command_pid_, command_text(options_.command, options_.recorder.secrets));
  return {};
}

void Session::show_captured_output() {
  constexpr std::size_t kBlock = 1 << 16;
  if (std::fseek(captured_output_.get(), 0, SEEK_SET) != 0) return;
  for (std::string block; !(block = read_up_to(captured_output_.get(), kBlock)).empty();) std::cerr << block;
}

int Session::finish_command(int our_status) {
  const bool was_ended = options_.owns_command && supervisor_->end_command();
  const int status = supervisor_->wait_for_command();
  if (captured_output_ && (our_status != 0 || (status != 0 && !was_ended))) {
    messages_.finish();  // The queue would drop a part of a long output.
    show_captured_output();
  }
  return status != 0 && !options_.owns_command ? status : our_status;
}

int Session::run(const std::function<Result<void>()>& sample) {
  const bool with_command = !options_.command.empty();
  if (const Result<void> begun = begin(); !begun) return report(begun.error(), with_command);
  const Result<void> sampled = sample();
  const int status = sampled ? 0 : report(sampled.error(), with_command);
  return with_command ? finish_command(status) : status;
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
  if (options_.recorder.on_first_sample) profile = without_python_package(std::move(profile));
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
