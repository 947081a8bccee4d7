#include "profile/transform/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "base/text.h"
#include "profile/samples.h"
#include "profile/transform/copy_stacks.h"

namespace pystack {
namespace {

using Labels = std::map<std::string, std::string>;

bool holds(const Labels& labels, const Labels::value_type& label) {
  const auto found = labels.find(label.first);
  return found != labels.end() && found->second == label.second;
}

void mark_threads(std::vector<ProfiledThread>& threads, const Labels& own, const Labels& others) {
  for (const auto& label : own) {
    if (holds(others, label)) continue;
    for (ProfiledThread& thread : threads) {
      if (thread.pid != 0) thread.name += fmt::format(" [{}={}]", label.first, label.second);
    }
  }
}

// By the thread's index in `from`.
std::vector<ThreadIndex> merge_threads(std::vector<ProfiledThread>& into, const std::vector<ProfiledThread>& from) {
  std::map<std::tuple<Pid, Pid, std::string>, ThreadIndex> known;
  for (ThreadIndex index = 0; index < into.size(); ++index) {
    known.try_emplace({into[index].pid, into[index].tid, into[index].name}, index);
  }
  std::vector<ThreadIndex> indexes;
  for (const ProfiledThread& thread : from) {
    const auto [entry, is_new] =
        known.try_emplace({thread.pid, thread.tid, thread.name}, static_cast<ThreadIndex>(into.size()));
    if (is_new) into.push_back(thread);
    indexes.push_back(entry->second);
  }
  return indexes;
}

// By the stack's id in `from`.
std::vector<StackId> merge_stacks(StackTable& into, const StackTable& from) {
  return copy_stacks(from, into, [&](FrameId id) {
    return into.intern(Frame{into.intern(from.function(from.frame(id).function)), from.frame(id).line});
  });
}

// Another profiler's file may give its rate and its length, and no ticks.
std::uint64_t ticks_in(const Recording& recording) {
  if (recording.ticks + recording.missed_ticks > 0) return recording.ticks;
  return static_cast<std::uint64_t>(std::min(std::round(recording.seconds * recording.rate), 1e15));
}

void merge_recordings(Recording& into, const Recording& from) {
  if (!into.is_known() || !from.is_known()) {
    Recording merged;
    merged.filtered_out = into.filtered_out + from.filtered_out;
    merged.weights = into.weights;
    into = merged;
    return;
  }
  if (into.mode != from.mode) into.mode = Mode::Unstated;
  // The time of a sample is the length divided by the ticks, so both must cover the same files.
  if (into.ticks + from.ticks > 0) into.ticks = ticks_in(into) + ticks_in(from) - from.ticks;
  if (into.subject != from.subject) into.subject = "several programs";
  into.seconds += from.seconds;
  into.start = std::min(into.start, from.start);
  for (const Counter& counter : kCounters) into.*counter.member += from.*counter.member;
  into.children_left_out = into.children_left_out || from.children_left_out;
  into.warnings.insert(from.warnings.begin(), from.warnings.end());
  std::erase_if(into.labels, [&](const auto& label) { return !holds(from.labels, label); });
}

std::uint64_t count_processes(const std::vector<ProfiledThread>& threads) {
  std::set<Pid> pids;
  for (const ProfiledThread& thread : threads) pids.insert(thread.pid);
  const auto main_threads = std::count_if(threads.begin(), threads.end(), [](const ProfiledThread& thread) {
    return thread.pid != 0 && thread.tid == thread.pid;
  });
  return std::max(pids.size() - pids.count(0), static_cast<std::size_t>(main_threads));
}

int decimals_of(const Recording& recording) { return recording.weights ? recording.weights->decimals : 0; }

std::string measure_of(const Recording& recording) {
  return recording.weights && !recording.weights->measure.empty() ? printable(recording.weights->measure) : "time";
}

// What makes the counts of `recording` as fine as those of `other`.
std::uint64_t factor_to_match(const Recording& recording, const Recording& other) {
  std::uint64_t factor = 1;
  for (int decimals = decimals_of(recording); decimals < decimals_of(other); ++decimals) factor *= 10;
  return factor;
}

void multiply_counts(Profile& profile, std::uint64_t factor) {
  if (factor == 1) return;
  const std::vector<SampleCount> samples = ordered_samples(profile);
  profile.clear_samples();
  for (const auto& [thread, stack, count] : samples) profile.add(thread, stack, count * factor);
  profile.recording.filtered_out = std::min(profile.recording.filtered_out, Profile::kMostSamples / factor) * factor;
}

bool has_all_times(const Profile& profile) {
  return profile.recording.is_known() && (!profile.timeline.empty() || profile.sample_count() == 0);
}

}  // namespace

Result<void> check_same_kind(const Recording& a, const Recording& b) {
  if (measure_of(a) != measure_of(b)) {
    return fail(ErrorKind::Usage, fmt::format("one is of {} and the other of {}. Use files of the same kind.",
                                              measure_of(a), measure_of(b)));
  }
  if (!a.is_known() || !b.is_known()) return {};
  if (a.mode != b.mode && a.mode != Mode::Unstated && b.mode != Mode::Unstated) {
    return fail(ErrorKind::Usage,
                fmt::format("one is of {} time and the other of {} time. Use files of the same --mode.",
                            mode_name(a.mode), mode_name(b.mode)));
  }
  if (a.of_tasks == b.of_tasks) return {};
  return fail(ErrorKind::Usage, "one is of tasks and the other of threads. Record all with --tasks, or none.");
}

Result<void> check_alike(const Recording& a, const Recording& b) {
  TRY(check_same_kind(a, b));
  if (a.weights || b.weights) {
    if (a.is_known() == b.is_known() && (!a.is_known() || (a.weights && b.weights))) return {};
    return fail(ErrorKind::Usage,
                "their numbers are not in the same unit, since only one holds times or samples of a known rate. Report "
                "each apart.");
  }
  if (a.is_known() && b.is_known() && a.rate != b.rate) {
    return fail(ErrorKind::Usage, fmt::format("one was recorded at {} Hz and the other at {} Hz, so their samples do "
                                              "not weigh the same. Report each rate apart.",
                                              a.rate, b.rate));
  }
  return {};
}

Result<void> merge(Profile& into, const Profile& from) {
  TRY(check_alike(into.recording, from.recording));
  const std::uint64_t into_factor = factor_to_match(into.recording, from.recording);
  const std::uint64_t from_factor = factor_to_match(from.recording, into.recording);
  if (into.sample_count() > Profile::kMostSamples / into_factor ||
      from.sample_count() > (Profile::kMostSamples - into.sample_count() * into_factor) / from_factor) {
    return fail(ErrorKind::Usage, "together they hold more than 2^53 samples. Merge fewer files.");
  }
  multiply_counts(into, into_factor);
  if (from.recording.weights && from_factor == 1) {
    into.recording.weights = from.recording.weights;
    into.recording.rate = from.recording.rate;
  }
  std::vector<ProfiledThread> added_threads = from.threads;
  mark_threads(added_threads, from.recording.labels, into.recording.labels);
  mark_threads(into.threads, into.recording.labels, from.recording.labels);
  const std::vector<ThreadIndex> threads = merge_threads(into.threads, added_threads);
  const std::vector<StackId> stacks = merge_stacks(into.stacks, from.stacks);

  if (has_all_times(into) && has_all_times(from) && from_factor == 1) {
    const auto origin = std::min(into.recording.start, from.recording.start);
    Timeline added = from.timeline;
    added.rewrite([&](Timeline::Span& span) {
      span.thread = threads[span.thread];
      span.stack = stacks[span.stack];
      return true;
    });
    added.shift(from.recording.start - origin);
    if (origin != into.recording.start) into.timeline.shift(into.recording.start - origin);
    into.timeline.append(added);
  } else {
    into.timeline = {};
  }
  from.for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
    into.add(threads[thread], stacks[stack], count * from_factor);
  });

  // The files of one long run hold the same processes again and again.
  const std::uint64_t processes = std::max(into.recording.processes, from.recording.processes);
  merge_recordings(into.recording, from.recording);
  into.recording.filtered_out +=
      std::min(from.recording.filtered_out, Profile::kMostSamples / from_factor) * (from_factor - 1);
  into.recording.processes = std::max(processes, count_processes(into.threads));
  for (const auto& [file, excerpt] : from.sources) into.sources[file].insert(excerpt.begin(), excerpt.end());
  return {};
}

}  // namespace pystack
