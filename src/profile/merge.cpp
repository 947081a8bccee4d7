#include "profile/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "profile/copy_stacks.h"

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

void merge_recordings(Recording& into, const Recording& from) {
  if (!into.is_known() || !from.is_known()) {
    const std::uint64_t filtered_out = into.filtered_out + from.filtered_out;
    into = {};
    into.filtered_out = filtered_out;
    return;
  }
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

bool has_all_times(const Profile& profile) {
  return profile.recording.is_known() && (!profile.timeline.empty() || profile.sample_count() == 0);
}

}  // namespace

Result<void> check_same_kind(const Recording& a, const Recording& b) {
  if (!a.is_known() || !b.is_known()) return {};
  if (a.mode != b.mode) {
    return fail(ErrorKind::Usage,
                fmt::format("one is of {} time and the other of {} time. Use files of the same --mode.",
                            mode_name(a.mode), mode_name(b.mode)));
  }
  if (a.of_tasks == b.of_tasks) return {};
  return fail(ErrorKind::Usage, "one is of tasks and the other of threads. Record all with --tasks, or none.");
}

Result<void> check_alike(const Recording& a, const Recording& b) {
  TRY(check_same_kind(a, b));
  if (a.is_known() && b.is_known() && a.rate != b.rate) {
    return fail(ErrorKind::Usage, fmt::format("one was recorded at {} Hz and the other at {} Hz, so their samples do "
                                              "not weigh the same. Report each rate apart.",
                                              a.rate, b.rate));
  }
  return {};
}

Result<void> merge(Profile& into, const Profile& from) {
  TRY(check_alike(into.recording, from.recording));
  if (into.sample_count() + from.sample_count() > Profile::kMostSamples) {
    return fail(ErrorKind::Usage, "together they hold more than 2^53 samples. Merge fewer files.");
  }
  std::vector<ProfiledThread> added_threads = from.threads;
  mark_threads(added_threads, from.recording.labels, into.recording.labels);
  mark_threads(into.threads, into.recording.labels, from.recording.labels);
  const std::vector<ThreadIndex> threads = merge_threads(into.threads, added_threads);
  const std::vector<StackId> stacks = merge_stacks(into.stacks, from.stacks);

  if (has_all_times(into) && has_all_times(from)) {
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
  from.for_each(
      [&](ThreadIndex thread, StackId stack, std::uint64_t count) { into.add(threads[thread], stacks[stack], count); });

  // The files of one long run hold the same processes again and again.
  const std::uint64_t processes = std::max(into.recording.processes, from.recording.processes);
  merge_recordings(into.recording, from.recording);
  into.recording.processes = std::max(processes, count_processes(into.threads));
  for (const auto& [file, excerpt] : from.sources) into.sources[file].insert(excerpt.begin(), excerpt.end());
  return {};
}

}  // namespace pystack
