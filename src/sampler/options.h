#pragma once

#include <optional>

#include "profile/profile.h"
#include "target/host.h"

namespace pystack {

struct SamplerOptions {
  double rate = 1000;
  std::optional<Duration> duration;
  Mode mode = Mode::Wall;
  bool blocking = false;
  bool subprocesses = false;
  bool tell_threads_apart = false;
};

}  // namespace pystack
