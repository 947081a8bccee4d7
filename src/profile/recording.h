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

#include "profile/resident_series.h"
#include "profile/tally.h"

namespace pystack {

enum class Mode : std::uint8_t {
  Wall,      // Every thread.
  Cpu,       // Time on a CPU, as the kernel charged it.
  Gil,       // The thread that holds the GIL; without a GIL, every thread that runs Python.
  Memory,    // Not time, but the bytes that became resident and stayed. They are `Amounts`.
  Unstated,  // Imported times that do not say whether they are wall or CPU time.
};

const char* mode_name(Mode mode);

// A profile of memory, and some files of other profilers, give each stack an amount, and no number of samples.
struct Amounts {
  // Formats that need whole numbers get the amounts in units of 10^-decimals: of a second if the recording is timed,
  // and otherwise of the file's own unit.
  int decimals = 0;
  std::string measure{};  // Such as "inuse_space (bytes)". Empty for time, and where the file does not say.
};

// How a profile was recorded, and what the recording lacks.
struct Recording {
  std::string subject;  // The command line of the target.
  Mode mode = Mode::Wall;
  bool of_tasks = false;       // Samples are of tasks instead of threads.
  double rate = 0;             // Ticks per second that were asked for.
  double seconds = 0;          // Time under observation.
  double covered_seconds = 0;  // The time that all ticks represent. Zero if the file does not say.
  double hole_seconds = 0;     // Time in holes: gaps that no tick covers.
  std::chrono::sys_time<std::chrono::nanoseconds> start{};  // The timeline's origin. The epoch if it is not known.
  std::map<std::string, std::string> labels{};
  std::optional<Amounts> amounts{};  // Set if the profile has weights and no samples.
  std::vector<ResidentSeries> resident{};

  std::uint64_t processes = 0;
  std::uint64_t ticks = 0;           // Ticks at which the target was read. Zero if the file does not say.
  std::uint64_t missed_ticks = 0;    // Ticks that the sampler woke too late for.
  std::uint64_t holes = 0;           // How often the sampler could not run for over a second.
  std::uint64_t lost = 0;            // Stacks that could not be read, and are not in the profile.
  std::uint64_t broken = 0;          // Stacks whose unreadable outer frames are replaced by a marker.
  std::uint64_t unfinished = 0;      // Stacks whose innermost frames may have ended before they could be read.
  std::uint64_t lacking_lines = 0;   // Stacks with a frame that had moved on before its line could be read.
  std::uint64_t unpaused = 0;        // Ticks that should have paused the target, but read it running.
  std::uint64_t lost_tasks = 0;      // Stacks of tasks that changed while they were read, and are not in the profile.
  std::uint64_t native_missed = 0;   // Stacks that have only their Python frames, and a marker.
  std::uint64_t native_broken = 0;   // Stacks whose outer native frames could not be found.
  std::uint64_t native_scanned = 0;  // Stacks with a native frame found only by stack scanning.
  std::uint64_t filtered_out = 0;    // Samples that a filter dropped.
  std::uint64_t idle_left_out = 0;   // Samples that `without_idle` dropped.
  std::uint64_t rough_bytes = 0;     // Memory whose stack is only that of a tick at about the same time.
  std::uint64_t unnamed_calls = 0;   // Brief requests whose route no tick could read.
  std::uint64_t lost_faults = 0;     // Page faults that did not fit in the kernel's buffer.
  bool children_left_out = false;
  bool has_states = false;        // States and requests were read, and calls timed.
  bool is_of_holders = false;     // `blame_holders` has replaced the stacks.
  bool has_merged_lines = false;  // After `-F`: each frame has the first line of its function.
  bool shows_idle = false;        // The user wants idle samples in the views. It is not saved.

  std::uint64_t unread_processes = 0;  // Processes that should have been sampled, but were unreadable.
  std::uint64_t brief_processes = 0;   // Descendants, Python or not, known to have started and ended unread.
  std::set<std::string> warnings{};    // Other data that the system denied us, each with its remedy.

  // Whether the weights are nanoseconds. A file that holds only stacks and counts has no mode and no times.
  [[nodiscard]] bool is_timed() const { return rate > 0 && !is_of_memory(); }
  [[nodiscard]] bool is_of_memory() const { return mode == Mode::Memory; }

  // The weight of one count in formats that have only integer counts. For a timed recording, the mean length of a tick.
  [[nodiscard]] Weight count_weight() const;

  // The mean length of a tick, rounded. Zero unless the recording is timed.
  [[nodiscard]] std::chrono::nanoseconds interval() const;

  // The number to show for a tally: its samples, or its amount as a whole count.
  [[nodiscard]] std::uint64_t count_of(const Tally& tally) const;
};

// A counter in `Recording`, and the name under which it is saved.
struct Counter {
  std::string_view name;
  std::uint64_t Recording::*member;
};

inline constexpr std::array kCounters{
    Counter{"processes", &Recording::processes},
    Counter{"ticks", &Recording::ticks},
    Counter{"missed_ticks", &Recording::missed_ticks},
    Counter{"holes", &Recording::holes},
    Counter{"lost", &Recording::lost},
    Counter{"broken", &Recording::broken},
    Counter{"unfinished", &Recording::unfinished},
    Counter{"lacking_lines", &Recording::lacking_lines},
    Counter{"unpaused", &Recording::unpaused},
    Counter{"lost_tasks", &Recording::lost_tasks},
    Counter{"native_missed", &Recording::native_missed},
    Counter{"native_broken", &Recording::native_broken},
    Counter{"native_scanned", &Recording::native_scanned},
    Counter{"filtered_out", &Recording::filtered_out},
    Counter{"idle_left_out", &Recording::idle_left_out},
    Counter{"unnamed_calls", &Recording::unnamed_calls},
    Counter{"rough_bytes", &Recording::rough_bytes},
    Counter{"lost_faults", &Recording::lost_faults},
    Counter{"unread_processes", &Recording::unread_processes},
    Counter{"brief_processes", &Recording::brief_processes},
};

// Rounds to the nearest integer, clamped to INT64_MAX.
std::uint64_t rounded(Weight weight);

}  // namespace pystack
