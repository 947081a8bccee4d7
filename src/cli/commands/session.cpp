#include "cli/commands/session.h"

#include "cli/exit_status.h"
#include "snapshot/family.h"

namespace pystack::cli {

Session::Session(SessionOptions options, const Outputs& outputs) : options_(std::move(options)) {
  SamplerOptions& sampler = options_.sampler;
  sampler.keep_timeline = outputs.want_threads_and_times();
  if (sampler.keep_timeline || options_.grouping.by_thread || !options_.filter.threads.empty()) {
    sampler.tell_threads_apart = true;
  }
  profile_.recording.labels = options_.labels;
  if (options_.no_source || !outputs.want_sources()) return;
  sampler.after_attach = [this](Pid pid) {
    const std::scoped_lock lock(sources_mutex_);
    sources_.watch(pid);
  };
}

int Session::run(const std::function<Result<void>(Sampler&)>& sample) {
  const bool with_command = !options_.command.empty();
  if (with_command) {
    const Result<Pid> pid = supervisor_->launch(options_.command);
    if (!pid) return report(pid.error(), true);
    profile_.recording.subject = command_text(options_.command, options_.sampler.secrets);
    follower_.await(*pid);
  } else if (const Result<void> attached = follower_.attach(options_.pid); !attached) {
    return report(with_python_descendants(attached.error(), *tree_, options_.pid));
  }
  Sampler sampler(follower_, *supervisor_, options_.sampler, profile_);
  const Result<void> sampled = sample(sampler);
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

Profile Session::named_and_filtered(Take take) const {
  take.name_native_frames();
  return options_.filter.empty() ? std::move(take.profile) : filtered(take.profile, options_.filter);
}

Result<void> Session::write(Profile profile, Outputs& outputs) const {
  std::unique_lock lock(sources_mutex_);
  const SourceFinder sources = sources_;
  lock.unlock();
  sources.fill(profile, options_.sampler.secrets);
  const Grouping grouping = options_.grouping;
  if (grouping.by_thread || grouping.by_function) profile = regroup(profile, grouping);
  return outputs.write(profile);
}

}  // namespace pystack::cli
