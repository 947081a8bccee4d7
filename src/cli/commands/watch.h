#pragma once

#include <string>

#include "cli/commands/session.h"
#include "record/rotation_hook.h"
#include "watch/monitor.h"

namespace pystack::cli {

struct WatchOptions {
  static constexpr double kUsualRate = 25;
  static constexpr std::size_t kUsuallyKept = 100;

  SessionOptions session;
  std::string folder;
  Duration last = std::chrono::seconds(60);
  watch::Limits limits;
  RotationHookOptions hook{.command = {}, .time_limit = {}, .most_kept = kUsuallyKept, .flag = "--on-incident"};
};

// Returns the exit status.
int run_watch(const WatchOptions& options);

}  // namespace pystack::cli
