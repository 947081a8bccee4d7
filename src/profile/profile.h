#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/integer_map.h"
#include "profile/sources.h"
#include "profile/stack_table.h"
#include "profile/timeline.h"

namespace pystack {

enum class Mode : std::uint8_t {
  Wall,      // Every thread.
  Cpu,       // Threads that are running or runnable.
  Gil,       // The thread that holds the GIL; without a GIL, every thread that runs Python.
  Unstated,  // Another profiler gave times without saying of what.
};

const char* mode_name(Mode mode);

// Another profiler's file may give each stack a time or an amount, and no number of samples. The counts are then those
// weights, times a power of ten that makes them whole. They tell nothing about the noise of sampling.
struct Weights {
  int decimals = 0;       // One count is 10^-decimals of the file's unit, or of a second if the recording is known.
  std::string measure{};  // Such as "inuse_space (bytes)". Empty for time, and where the file does not say.
};

// How a profile was recorded, and what the recording lacks.
struct Recording {
  std::string subject;  // The command line of the target.
  Mode mode = Mode::Wall;
  bool of_tasks = false;                                    // In place of threads.
  double rate = 0;                                          // Ticks per second that were asked for.
  double seconds = 0;                                       // Time under observation.
  std::chrono::sys_time<std::chrono::nanoseconds> start{};  // The timeline's origin. The epoch if it is not known.
  std::map<std::string, std::string> labels{};
  std::optional<Weights> weights{};  // Set if the counts are not samples.

  std::uint64_t processes = 0;
  std::uint64_t ticks = 0;           // Ticks at which the target was read. Zero if the file does not say.
  std::uint64_t missed_ticks = 0;    // Ticks for which we came too late.
  std::uint64_t lost = 0;            // Stacks that could not be read, and are not in the profile.
  std::uint64_t broken = 0;          // Stacks whose outer frames could not be read. A marker stands in their place.
  std::uint64_t unfinished = 0;      // Stacks whose innermost frames may have ended before they could be read.
  std::uint64_t unpaused = 0;        // Ticks that were to pause the target, and had to read it running.
  std::uint64_t lost_tasks = 0;      // Stacks of tasks that changed while they were read, and are not in the profile.
  std::uint64_t native_missed = 0;   // Stacks that have only their Python frames, and a marker.
  std::uint64_t native_broken = 0;   // Stacks whose outer native frames could not be found.
  std::uint64_t native_scanned = 0;  // Stacks with a native frame that only a scan found.
  std::uint64_t filtered_out = 0;    // Samples that a filter dropped.
  bool children_left_out = false;

  std::uint64_t unread_processes = 0;  // Those that were to be sampled, and could not be read.
  std::set<std::string> warnings{};    // What else the system kept from us, with the remedy.

  // False for a file that holds only stacks and counts. Then the mode and the times mean nothing.
  [[nodiscard]] bool is_known() const { return rate > 0; }

  // The time for which one sample stands, at the rate that was achieved. Zero if it is not known.
  [[nodiscard]] std::chrono::nanoseconds interval() const;
};

// The counts of a recording, under the names by which they are saved.
struct Counter {
  std::string_view name;
  std::uint64_t Recording::*member;
};

inline constexpr std::array kCounters{
    Counter{"processes", &Recording::processes},
    Counter{"ticks", &Recording::ticks},
    Counter{"missed_ticks", &Recording::missed_ticks},
    Counter{"lost", &Recording::lost},
    Counter{"broken", &Recording::broken},
    Counter{"unfinished", &Recording::unfinished},
    Counter{"unpaused", &Recording::unpaused},
    Counter{"lost_tasks", &Recording::lost_tasks},
    Counter{"native_missed", &Recording::native_missed},
    Counter{"native_broken", &Recording::native_broken},
    Counter{"native_scanned", &Recording::native_scanned},
    Counter{"filtered_out", &Recording::filtered_out},
    Counter{"unread_processes", &Recording::unread_processes},
};

struct ProfiledThread {
  Pid pid = 0;
  Pid tid = 0;
  std::string name;
};

// "MainThread (thread 4242)", or "thread 4242". It is not escaped.
std::string thread_text(const ProfiledThread& thread);

// The thread of samples whose threads are not told apart.
constexpr ThreadIndex kAnyThread = 0;

// Exact sample counts by thread and stack.
class Profile {
 public:
  // A double, and so JSON, holds every count up to this one.
  static constexpr std::uint64_t kMostSamples = std::uint64_t{1} << 53;

  StackTable stacks;
  Recording recording;
  std::vector<ProfiledThread> threads{ProfiledThread{}};
  Timeline timeline;  // Empty, or with every sample.
  Sources sources;

  void add(ThreadIndex thread, StackId stack, std::uint64_t count) {
    counts_[pair_key(thread, stack)] += count;
    sample_count_ += count;
    if (timeline.is_open()) timeline.add(thread, stack, count);
  }

  [[nodiscard]] std::uint64_t sample_count() const { return sample_count_; }

  // Forgets the counts and the timeline, which must be started again. Stacks and threads keep their ids.
  void clear_samples();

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
  std::uint64_t sample_count_ = 0;
};

}  // namespace pystack
