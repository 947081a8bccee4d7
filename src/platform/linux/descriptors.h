#pragma once

#include <cstdint>
#include <string>

// Living within the limit on open files.
//
// Whatever keeps a file open asks `may_keep` first, and can do without. So the upper half of the limit stays free for
// files that are opened for a moment, and for the output.
namespace pystack::platform {

// What it costs to close a file now.
enum class Reopening : std::uint8_t { Cheap, Costly };

// Whether there is room to keep this descriptor, which was just opened.
bool may_keep(int descriptor, Reopening reopening);

// To be called with the errno of each open that fails.
void note_failed_open(int error);

// Tells whether an open has failed for want of a descriptor, on any thread, since this was made. What was read in that
// time may seem to be missing although it is there.
class DescriptorShortage {
 public:
  DescriptorShortage();

  [[nodiscard]] bool has_occurred() const;

  // The cause and the remedy, for the user.
  static std::string explanation();
  static std::string warning() { return "processes, frames or waits may be missing: " + explanation(); }

 private:
  std::uint64_t failures_before_;
};

}  // namespace pystack::platform
