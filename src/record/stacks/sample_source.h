#pragma once

#include <vector>

#include "base/result.h"
#include "record/sample.h"

namespace pystack {

// Reads another kind of stack than `ThreadSource` does: those of a process's tasks, or of its threads with native
// frames.
class SampleSource {
 public:
  SampleSource() = default;
  SampleSource(const SampleSource&) = delete;
  SampleSource& operator=(const SampleSource&) = delete;
  virtual ~SampleSource() = default;

  // Does what has to be done once before the first `read`, and may take long. It stops early on a signal.
  virtual void prepare(Clock& /*clock*/) {}

  // Reads the process, and appends samples that have their stack, quality and subject, but no tags or weight yet. Fails
  // as `PythonProcess::sample` does.
  virtual Read<void> read(Instant now, std::vector<Sample>& samples) = 0;

  // Whether more reads would find nothing new in a process that has not run since the read at `asleep_since`.
  [[nodiscard]] virtual bool has_caught_up(Instant /*asleep_since*/) const { return true; }
};

}  // namespace pystack
