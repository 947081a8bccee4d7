#pragma once

#include <cstdint>
#include <string_view>

#include "base/address.h"
#include "profile/profile.h"

namespace pystack::input {

// The text between two semicolons of a collapsed line, parsed.
struct CollapsedFrame {
  // What the frame appears to be from its text alone. `StackLabels` uses the rest of the stack to decide whether it is
  // really a function.
  enum class Role : std::uint8_t { Function, Task, Process, Thread, AustinProcess, AustinThread, TachyonThread };

  Function function;
  int line = kNoLine;
  Role role = Role::Function;
  Pid id = 0;
  std::string_view thread_name{};

  // A plain word in brackets, as in `Nightly run (staging)`, does not count as a location.
  [[nodiscard]] bool has_location() const {
    return !function.file.empty() || function.module.find_first_of("./") != std::string::npos;
  }
};

// Accepts our frame syntax and those of py-spy, Austin, tachyon and Pyroscope. Any other text is a bare function name.
CollapsedFrame parse_frame(std::string_view text);

// Builds a frame for formats that store name, file and line separately. `file` may be a native source or binary.
CollapsedFrame frame_in_file(std::string_view name, std::string_view file, int line);

// Whether the file name looks like that of Python code.
inline bool is_python_source(std::string_view file) { return file.ends_with(".py") || file.starts_with('<'); }

}  // namespace pystack::input
