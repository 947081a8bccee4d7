#pragma once

#include <array>
#include <atomic>
#include <thread>

#include "platform/posix/descriptor.h"
#include "target/target.h"

namespace pystack::platform {

// Leads those of our standard streams that are terminals away from them, for a command that we launch to inherit.
// Output goes to a file rather than a pipe, so that the command neither waits for us nor suffers when we end.
class HeldOutput {
 public:
  explicit HeldOutput(File store);
  HeldOutput(const HeldOutput&) = delete;
  HeldOutput& operator=(const HeldOutput&) = delete;
  ~HeldOutput();

  // Gives us our streams back, prints what was held, and goes on passing on what comes. It waits at most a second for
  // the terminal.
  void release();

  // Gives us our streams back and prints what was held. A signal handler may call it.
  void spill();

  // Rises for as long as the terminal takes what is passed on.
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
