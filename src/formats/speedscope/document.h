#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "profile/stack_table.h"

namespace pystack::input {

// What a file of https://www.speedscope.app/file-format-schema.json holds, before it is given a meaning.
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

  // Mostly of one thread.
  struct Profile {
    std::string type;
    std::string name;
    std::string unit;
    std::vector<StackId> samples;  // In `stacks`.
    std::vector<double> weights;
    std::vector<double> counts;  // Of a file of ours: how many samples each weight is.
    std::vector<Event> events;
    double end = 0;
  };

  std::string exporter;
  std::vector<Frame> frames;
  std::vector<Profile> profiles;
  StackTable stacks;  // Only its tree is used. In place of a FrameId it has an index in `frames`, not yet checked.
  std::vector<std::pair<std::string, std::string>> recording;  // Of a file of ours.
};

// The keys may come in any order. For other JSON it throws a Refusal that says what that is.
SpeedscopeFile parse_speedscope(std::string_view json);

}  // namespace pystack::input
