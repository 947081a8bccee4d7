#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "profile/stack_table.h"

namespace pystack::input {

// The uninterpreted content of a file that follows https://www.speedscope.app/file-format-schema.json.
struct SpeedscopeFile {
  struct Frame {
    std::optional<std::string> name;
    std::string file;
    int line = kNoLine;
  };

  struct Event {
    std::optional<double> at;
    std::optional<std::uint32_t> frame;
    std::optional<bool> opens;
  };

  // Usually holds one thread.
  struct Profile {
    std::string type;
    std::string name;
    std::string unit;
    std::vector<StackId> samples;  // Ids in `stacks`.
    std::vector<double> weights;
    std::vector<double> counts;  // Only in our files: the number of samples behind each weight.
    std::vector<Event> events;
    double end = 0;
  };

  std::string exporter;
  std::vector<Frame> frames;
  std::vector<Profile> profiles;
  StackTable stacks;  // Only its tree is used. In place of a FrameId it has an index in `frames`, not yet checked.
  std::vector<std::pair<std::string, std::string>> recording;  // Only in our files.
};

// The keys may come in any order. For other kinds of JSON, throws a Refusal that says what the file is.
SpeedscopeFile parse_speedscope(std::string_view json);

}  // namespace pystack::input
