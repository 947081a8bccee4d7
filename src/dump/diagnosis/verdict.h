#pragma once

#include <span>
#include <string>
#include <vector>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

struct VerdictLine {
  std::string text;
  bool is_alarm = false;
};

// The verdict says why the processes hang, or else what they are doing. It has at most `kMaxVerdictLines` lines, with
// the likeliest cause first.
constexpr std::size_t kMaxVerdictLines = 9;
std::vector<VerdictLine> verdict_on(std::span<const WaitGraph> processes);

}  // namespace pystack
