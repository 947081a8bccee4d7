#pragma once

#include <memory>
#include <vector>

#include "dump/capture/dump.h"
#include "snapshot/known_runtimes.h"

namespace pystack {

// A process that stays attached after its dump.
struct Attachment {
  Instant time = std::chrono::steady_clock::now();  // Just before the dump.
  StackTable stacks;
  std::unique_ptr<PythonProcess> python;
  std::unique_ptr<Target> other;  // In place of `python`, for any other program.

  [[nodiscard]] Target& target() const { return python ? python->target() : *other; }
};

// The dumps of live processes, and at the same indexes those processes.
struct LiveDumps {
  std::vector<Dump> dumps;
  std::vector<std::shared_ptr<Attachment>> attachments;
};

// Adds to the dumps what a look at one process at one instant cannot tell:
//
// 1. It follows the waits that lead to other processes, and appends those as related dumps.
// 2. It looks at them all for up to `length`, for their progress.
// 3. It checks that the waits on which a proof may rest have lasted from before the first dump until now.
void investigate(LiveDumps& live, const ProcessTree& tree, KernelView& kernel, Duration length, Secrets secrets);

}  // namespace pystack
