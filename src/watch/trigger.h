#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dump/capture/dump.h"
#include "target/process_health.h"

namespace pystack::watch {

// Why an incident is to be written.
struct Trigger {
  enum class Reason : std::uint8_t { Death, Hung, Stuck, Memory, Asked };

  Reason reason = Reason::Asked;
  Pid pid = 0;
  std::string sentence;  // For people: "Process 4250 was killed by SIGKILL".
  std::optional<std::uint64_t> resident_memory = {};

  // What is stuck, a thread or else a task; or what hangs, as one of `Verdict::hangs`.
  Pid tid = 0;
  Address task = 0;
  std::string what = {};  // The name of its request, or the kind of its stall.
  std::string hang = {};

  // For a death. The dump has the stacks that were last read, and `culprit` is the thread that says the most, if it has
  // any.
  Ending ending = {};
  std::optional<Dump> last_dump = {};
  std::uint32_t culprit = 0;
};

constexpr std::string_view name_of(Trigger::Reason reason) {
  constexpr std::array<std::string_view, 5> kNames{"death", "hung", "stuck", "memory", "asked"};
  return kNames.at(static_cast<std::size_t>(reason));
}

}  // namespace pystack::watch
