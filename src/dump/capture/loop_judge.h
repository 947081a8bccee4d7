#pragma once

#include <cstdint>
#include <vector>

#include "dump/capture/dump.h"

namespace pystack {

// One look at a thread that has run since the last.
struct Sighting {
  std::uint64_t state = 0;  // As `python::state_digest`.
  std::uint64_t place = 0;  // Of all its frames and their instructions.
  bool wants_cpu = false;   // It runs, or waits only for a CPU or the GIL.
  bool is_idle = false;
  bool is_at_jump = false;
  bool handles_exception = false;
  bool is_in_conditional_loop = false;
};

// Tells from the sightings of a thread whether it gets anywhere. In doubt it does: a false alarm is worse than none.
class LoopJudge {
 public:
  void add(const Sighting& sighting) { sightings_.push_back(sighting); }

  // Whether no further sighting could show a loop.
  [[nodiscard]] bool is_clearly_moving() const;

  [[nodiscard]] bool is_always_idle() const;
  [[nodiscard]] Progress progress() const;

 private:
  [[nodiscard]] bool keeps_coming_back() const;

  std::vector<Sighting> sightings_;
};

}  // namespace pystack
