#pragma once

#include <cstdint>
#include <string>

// Keeps us within the limit on open files.
//
// Code that wants to keep a file open asks `may_keep` first, and must work without it. The upper half of the limit thus
// stays free for short-lived descriptors and for the output.
namespace pystack::platform {

// How much it would cost to close a file now and reopen it later.
enum class Reopening : std::uint8_t { Cheap, Costly };

// Whether there is room to keep this descriptor, which was just opened.
bool may_keep(int descriptor, Reopening reopening);

// To be called with the errno of each open that fails.
void note_failed_open(int error);

// Tells whether any thread has run out of descriptors (EMFILE or ENFILE) since this object was created. If so, files
// and processes may have seemed to be missing although they exist.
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
