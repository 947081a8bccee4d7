#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "profile/stack_table.h"
#include "python/line_table.h"
#include "snapshot/python_process.h"

namespace pystack {

struct DumpedFrame {
  FrameKind kind = FrameKind::Python;
  std::string function;
  std::string file;
  python::Position position;

  bool operator==(const DumpedFrame&) const = default;
};

struct DumpedThread {
  Pid tid = 0;
  std::optional<std::string> name;
  std::int64_t interpreter = 0;
  bool running = false;
  bool holds_gil = false;
  std::vector<DumpedFrame> frames;  // Outermost first.
  std::string error;                // Empty if it was read whole.
};

// What every thread of a process is doing.
struct Dump {
  Pid pid = 0;
  std::string command_line;
  std::string python;
  bool free_threaded = false;
  std::vector<DumpedThread> threads;
  std::vector<std::string> warnings;
};

Result<Dump> take_dump(PythonProcess& process, bool pause);

}  // namespace pystack
