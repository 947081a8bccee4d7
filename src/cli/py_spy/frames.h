#pragma once

#include <map>
#include <string>

#include "profile/profile.h"
#include "sources/source_finder.h"

// Frames as py-spy names them.
namespace pystack::cli::py_spy {

enum class Lines : std::uint8_t { Current, First, None };

struct Process {
  Pid parent = 0;
  std::string command_line;
};

struct Style {
  Lines lines = Lines::Current;
  bool threads = false;                // Root each stack in a frame for its thread.
  std::map<Pid, Process> processes{};  // Above that, in a frame for each of these from the first process down.

  // For the formats that have a frame as one text. Null keeps whole paths.
  const ShortPaths* short_paths = nullptr;
  bool is_text = false;
};

// py-spy has no frame for a garbage collection or for the shutdown. Markers of what could not be read stay.
bool is_shown(FrameKind kind, std::string_view name);

// A Python function's name is without its class.
std::string_view name_of(FrameKind kind, std::string_view name);

// A Python file's path begins at its package, and a native file has only its name.
std::string short_path(FrameKind kind, const std::string& path, const ShortPaths& short_paths);

// `name (file:line)`, or `name (file)` without a line. It is not escaped.
std::string text_of(std::string_view name, std::string_view file, int line);

// The same samples, with py-spy's frames.
Profile restyled(const Profile& profile, const Style& style);

}  // namespace pystack::cli::py_spy
