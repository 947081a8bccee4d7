#pragma once

#include <optional>

#include "diagnosis/stall_watch.h"
#include "profile/profile.h"
#include "snapshot/native_names.h"
#include "target/host.h"

namespace pystack {

struct SamplerOptions {
  double rate = 1000;
  std::optional<Duration> duration;
  Mode mode = Mode::Wall;
  bool blocking = false;
  bool subprocesses = false;
  bool tell_threads_apart = false;
  bool tasks = false;  // In place of threads.
  std::optional<NativeOptions> native;
  std::optional<Duration> stall_limit;
  StallWatch::Report report_stall;
};

}  // namespace pystack
