#pragma once

#include <array>
#include <atomic>
#include <thread>

#include "platform/posix/descriptor.h"
#include "target/target.h"

namespace pystack::platform {

// Redirects those of our standard streams that are terminals, so that a command we launch inherits the redirection.
// Output goes to a file rather than a pipe, so the command neither blocks on us nor gets SIGPIPE when we exit.
class HeldOutput {
 public:
  explicit HeldOutput(File store);
  HeldOutput(const HeldOutput&) = delete;
  HeldOutput& operator=(const HeldOutput&) = delete;
  ~HeldOutput();

  // Restores our streams, prints the held output, and keeps relaying new output on a thread. Waits at most a second for
  // the terminal.
  void release();

  // Restores our streams and prints the held output, on the calling thread. Safe to call in a signal handler.
  void spill();

  // Counts the blocks written to the terminal, so that others can tell a slow terminal from a stuck one.
  static inline std::atomic<std::uint64_t> blocks_passed_on;

 private:
  void restore_streams();
  void pass_on();

  File store_;
  off_t passed_ = 0;
  std::array<Descriptor, 3> streams_;
  std::atomic<bool> is_ending_ = false;
  std::thread relay_;
};

}  // namespace pystack::platform
