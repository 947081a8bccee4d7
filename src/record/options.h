#pragma once

#include <optional>

#include "base/secrets.h"
#include "profile/recording.h"
#include "snapshot/native_names.h"
#include "target/host.h"

namespace pystack {

struct RecorderOptions {
  double rate = 1000;
  std::optional<Duration> delay;
  std::optional<Duration> duration;  // From the end of the delay.
  Mode mode = Mode::Wall;
  bool blocking = false;
  bool subprocesses = false;
  bool read_tags = false;  // Without them, not even threads are told apart.
  bool keep_timeline = false;
  bool tasks = false;  // In place of threads.
  Secrets secrets = Secrets::Masked;
  std::optional<NativeOptions> native;
  std::map<std::string, std::string> labels;
};

}  // namespace pystack
