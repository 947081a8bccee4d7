#pragma once

#include <optional>

#include "record/recorder.h"

namespace pystack::watch {

constexpr std::chrono::seconds kLengthOfMemoryRecording{3};

// Records the memory of one process from now on, on the calling thread, with the tags and labels of `options`. Nullopt
// if the process cannot be read.
std::optional<Profile> record_memory(Pid pid, RecorderOptions options);

}  // namespace pystack::watch
