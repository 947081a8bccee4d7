#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pystack {

// The JSON that one host has printed: one dump, or several in a row.
struct HostOutput {
  std::string label;  // What stood before each of its lines, without the colon.
  std::string json;
};

struct CollectedOutput {
  std::vector<HostOutput> hosts;
  std::size_t other_lines = 0;  // Such as a login banner or an error message.
};

// Sorts out what `pdsh`, `srun --label` or a loop over `ssh` has collected in one file.
CollectedOutput split_by_host(std::string_view text);

}  // namespace pystack
