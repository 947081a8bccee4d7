#pragma once

#include <cstdint>
#include <string_view>

#include "profile/profile.h"

namespace pystack::input {

// What stands between two semicolons of a collapsed line.
struct CollapsedFrame {
  Function function;
  int line = kNoLine;

  // Whose stack it is, if the frame says so. It does only at the start of a line.
  enum class Owner : std::uint8_t { None, Process, Thread } owner = Owner::None;
  Pid id = 0;
  std::string_view thread_name{};
  bool is_always_written = false;  // Austin and tachyon name the owner unasked, so that it need not stay a frame.
};

// Takes our spelling, py-spy's, Austin's and tachyon's. Anything else is the bare name of a function.
CollapsedFrame parse_frame(std::string_view text);

}  // namespace pystack::input
