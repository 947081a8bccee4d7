#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "cli/outputs.h"
#include "cli/text_queue.h"
#include "profile/transform/filter.h"
#include "profile/transform/regroup.h"
#include "record/sampler.h"
#include "sources/source_finder.h"

namespace pystack::cli {

// What `record` and `top` share.
struct SessionOptions {
  Pid pid = 0;
  std::vector<std::string> command;  // In place of `pid`.
  SamplerOptions sampler;
  Filter filter;
  Grouping grouping;
  std::map<std::string, std::string> labels;
  bool no_source = false;
  std::vector<std::string> outputs;
  std::string format;
};

// One recording of a process that we attach to or launch.
class Session {
 public:
  // It records as much as those outputs need.
  Session(SessionOptions options, const Outputs& outputs);

  // Attaches or launches, calls `sample`, and waits for a launched command. Gives the exit status.
  int run(const std::function<Result<void>(Sampler&)>& sample);

  // The last call. Waits until `job` is done and our messages are read; after a signal, this process may end here
  // instead, with `status`.
  void end(
      int status, const std::function<void()>& job = [] {});

  [[nodiscard]] platform::Supervisor& supervisor() { return *supervisor_; }
  [[nodiscard]] Follower& follower() { return follower_; }
  [[nodiscard]] const Profile& profile() const { return profile_; }

  // These two may run on another thread while sampling goes on.
  [[nodiscard]] Profile named_and_filtered(Take take) const;
  Result<void> write(Profile profile, Outputs& outputs) const;

 private:
  QueuedStderr messages_;
  SessionOptions options_;
  std::unique_ptr<ProcessTree> tree_ = platform::process_tree();
  std::unique_ptr<platform::Supervisor> supervisor_ = platform::supervisor();
  Profile profile_;
  Follower follower_{*tree_, *supervisor_, options_.sampler, profile_};

  mutable std::mutex sources_mutex_;
  SourceFinder sources_;
};

}  // namespace pystack::cli
