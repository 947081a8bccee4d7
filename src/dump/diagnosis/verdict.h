#pragma once

#include <optional>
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

  // These keys are equal in two verdicts where the same kind of wait is at the same place.
  std::vector<std::string> hangs = {};  // Of each proved hang.
  std::string cause = {};               // Of the first finding, if that is alarming and in focus.
};

// What the caller wants explained. The finding with that key, or about that thread or task, comes first.
struct Focus {
  std::string hang = {};
  std::optional<Member> member = {};
};

Verdict verdict_on(const WaitNetwork& network, const Focus& focus = {});

}  // namespace pystack
