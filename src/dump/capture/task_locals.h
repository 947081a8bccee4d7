#pragma once

#include <span>

#include "dump/capture/locals_reader.h"

namespace pystack {

// See `DumpRequest::hidden_in_summary`.
constexpr LocalsReader::Seconds kTimeForLikeTasks{1.5};

// Where the variables of a task are.
struct LiveTask {
  python::Interpreter* interpreter;
  std::span<const python::LiveFrame> frames;
};

// Reads the locals of each of `tasks`, for which `live` has one entry each. A few of every kind of task come first, so
// that a limit never costs an unusual task its locals.
void read_task_locals(std::span<DumpedTask> tasks, std::span<const LiveTask> live, const DumpRequest& request,
                      LocalsReader& reader);

}  // namespace pystack
