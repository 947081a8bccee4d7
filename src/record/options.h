#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/secrets.h"
#include "profile/recording.h"
#include "snapshot/native_names.h"
#include "target/host.h"

namespace pystack {

// A tag of the user's: the value of a variable, or of a `ContextVar`.
struct VariableTag {
  std::string key;
  std::string function;  // A pattern. Empty for a `ContextVar`.
  std::string path;      // The variable's name, and those of attributes after dots.
};

struct RecorderOptions {
  double rate = 1000;
  std::optional<Duration> delay;
  std::optional<Duration> duration;  // From the end of the delay.
  Mode mode = Mode::Wall;
  bool blocking = false;
  bool subprocesses = false;
  bool tells_threads_apart = false;
  bool reads_states = false;  // And with them holders, routes, jobs and tests, and the lengths of calls.
  std::set<std::string, std::less<>> optional_tags;  // Some of `kOptionalTags`. These three need `reads_states`.
  std::vector<VariableTag> variable_tags;
  std::vector<std::string> timed_functions;  // The patterns of `--focus`.
  bool keep_timeline = false;
  bool tasks = false;  // In place of threads.
  Secrets secrets = Secrets::Masked;
  std::optional<NativeOptions> native;
  std::map<std::string, std::string> labels;
  Pid own_pid = 0;  // We are not part of the family of a target that has started us.
  std::function<void()> on_first_sample;
};

}  // namespace pystack
