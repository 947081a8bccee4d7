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

// Why these processes hang, or else what they are doing, the likeliest cause first, in at most `kMaxVerdictLines`
// lines.
constexpr std::size_t kMaxVerdictLines = 9;
std::vector<VerdictLine> verdict_on(std::span<const WaitGraph> processes);

}  // namespace pystack
