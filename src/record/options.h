#pragma once

#include <functional>
#include <optional>

#include "base/secrets.h"
#include "profile/profile.h"
#include "record/stall_watch.h"
#include "snapshot/native_names.h"
#include "target/host.h"

namespace pystack {

struct SamplerOptions {
  double rate = 1000;
  std::optional<Duration> delay;
  std::optional<Duration> duration;  // From the end of the delay.
  Mode mode = Mode::Wall;
  bool blocking = false;
  bool subprocesses = false;
  bool tell_threads_apart = false;
  bool keep_timeline = false;
  bool tasks = false;  // In place of threads.
  Secrets secrets = Secrets::Masked;
  std::optional<NativeOptions> native;
  std::optional<Duration> stall_limit;
  StallWatch::Report report_stall;
  std::function<void(Pid)> after_attach;
  std::function<void(const PythonProcess&)> after_sample;
};

}  // namespace pystack
