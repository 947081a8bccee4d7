#pragma once

#include <string>
#include <vector>

#include "dump/diagnosis/wait_network.h"

namespace pystack {

struct VerdictLine {
  std::string text;
  bool is_alarm = false;
};

// Says why the processes hang, or else what they are doing.
struct Verdict {
  static constexpr std::size_t kMaxLines = 9;

  enum class Status : std::uint8_t {
    Healthy,
    Suspect,  // Something loops, or stands still in the midst of work.
    Hung,     // Some wait is proved never to end.
  };

  Status status = Status::Healthy;
  std::vector<VerdictLine> lines = {};  // The likeliest cause comes first.
  std::string cause = {};  // Equal for two verdicts whose first lines are about the same place and kind of wait.
};

Verdict verdict_on(const WaitNetwork& network);

}  // namespace pystack
