#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/integer_map.h"
#include "profile/stack_table.h"

namespace pystack {

enum class Mode : std::uint8_t {
  Wall,  // Every thread.
  Cpu,   // Threads that are running or runnable.
  Gil,   // The thread that holds the GIL; without a GIL, every thread that runs Python.
};

const char* mode_name(Mode mode);

// How a profile was recorded, and what the recording lacks.
struct Recording {
  std::string subject;  // The command line of the target.
  Mode mode = Mode::Wall;
  double rate = 0;     // Ticks per second that were asked for.
  double seconds = 0;  // Time under observation.

  std::uint64_t processes = 0;
  std::uint64_t ticks = 0;           // Ticks at which the target was read.
  std::uint64_t missed_ticks = 0;    // Ticks for which we came too late.
  std::uint64_t lost = 0;            // Stacks that could not be read, and are not in the profile.
  std::uint64_t broken = 0;          // Stacks whose outer frames could not be read. A marker stands in their place.
  std::uint64_t unfinished = 0;      // Stacks whose innermost frames may have ended before they could be read.
  std::uint64_t unpaused = 0;        // Ticks that were to pause the target, and had to read it running.
  std::uint64_t lost_tasks = 0;      // Stacks of tasks that changed while they were read, and are not in the profile.
  std::uint64_t native_missed = 0;   // Stacks that have only their Python frames, and a marker.
  std::uint64_t native_broken = 0;   // Stacks whose outer native frames could not be found.
  std::uint64_t native_scanned = 0;  // Stacks with a native frame that only a scan found.
  bool children_left_out = false;
};

struct ProfiledThread {
  Pid pid = 0;
  Pid tid = 0;
  std::string name;
};

using ThreadIndex = std::uint32_t;

// The thread of samples whose threads are not told apart.
constexpr ThreadIndex kAnyThread = 0;

// Exact sample counts by thread and stack.
class Profile {
 public:
  StackTable stacks;
  Recording recording;
  std::vector<ProfiledThread> threads{ProfiledThread{}};

  void add(ThreadIndex thread, StackId stack, std::uint64_t count) { counts_[pair_key(thread, stack)] += count; }

  // Moves the samples to another table, in which each of our stacks is the one that `stack_for` has at its id.
  void replace_stacks(StackTable table, const std::vector<StackId>& stack_for);

  // Calls `visit(thread, stack, count)` for each pair that was seen, in no particular order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [key, count] : counts_)
      visit(static_cast<ThreadIndex>(key >> 32), static_cast<StackId>(key), count);
  }

  // By StackId, over all threads: the samples that end in that stack.
  [[nodiscard]] std::vector<std::uint64_t> own_counts() const;

  // By StackId, over all threads: the samples that end in that stack or in a callee. `kEmptyStack` has them all.
  [[nodiscard]] std::vector<std::uint64_t> total_counts() const;

 private:
  IntegerMap<std::uint64_t> counts_;
};

}  // namespace pystack
