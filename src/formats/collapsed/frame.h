#pragma once

#include <cstdint>
#include <string_view>

#include "base/address.h"
#include "profile/profile.h"

namespace pystack::input {

// What stands between two semicolons of a collapsed line.
struct CollapsedFrame {
  // What it is by its spelling. `StackLabels` decides by the rest of the stack whether it is a function after all.
  enum class Role : std::uint8_t { Function, Task, Process, Thread, AustinProcess, AustinThread, TachyonThread };

  Function function;
  int line = kNoLine;
  Role role = Role::Function;
  Pid id = 0;
  std::string_view thread_name{};

  // Brackets around a plain word, as in `Nightly run (staging)`, are not enough.
  [[nodiscard]] bool has_location() const {
    return !function.file.empty() || function.module.find_first_of("./") != std::string::npos;
  }
};

// Takes our spelling, py-spy's, Austin's, tachyon's and Pyroscope's. Anything else is the bare name of a function.
CollapsedFrame parse_frame(std::string_view text);

// A frame whose parts the format keeps apart. `file` may be that of machine code.
CollapsedFrame frame_in_file(std::string_view name, std::string_view file, int line);

// Whether it is named as the file of Python code is.
inline bool is_python_source(std::string_view file) { return file.ends_with(".py") || file.starts_with('<'); }

}  // namespace pystack::input
