#include "profile/transform/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "profile/threads.h"
#include "profile/transform/stack_copier.h"

namespace pystack {
namespace {

using Labels = std::map<std::string, std::string>;

bool holds(const Labels& labels, const Labels::value_type& label) {
  const auto found = labels.find(label.first);
  return found != labels.end() && found->second == label.second;
}

// The labels of `own` that `others` lacks.
Labels only_in(Labels own, const Labels& others) {
  std::erase_if(own, [&](const auto& label) { return holds(others, label); });
  return own;
}

// Copies the tag sets of `from` into `to`, adding `labels` to each. Returns the new ids, indexed by the old ones.
std::vector<TagSetId> copy_tags(const Profile& from, const Labels& labels, TagTable& to) {
  std::vector<TagSetId> copies(from.tags.set_count(), kNoTags);
  std::vector<bool> is_used(copies.size());
  from.for_each([&](SampleKey key, Tally /*tally*/) { is_used[key.tags] = true; });
  for (const TimedCall& call : from.calls.all()) is_used[call.thread] = true;
  StackCopier copier(from.tags.stacks, to.stacks);
  for (TagSetId id = 0; id < copies.size(); ++id) {
    if (!is_used[id]) continue;
    ProfiledThread thread = thread_of(from.tags, id);
    for (const auto& [key, value] : labels) {
      if (thread.pid != 0) thread.name += fmt::format(" [{}={}]", key, value);
    }
    copies[id] = tags_for(to, thread);
    for (const Tag* tag : from.tags.tags_of(id)) {
      if (!is_thread_tag(tag->key) && !labels.contains(tag->key))
        copies[id] = to.with(copies[id], to.intern(tag->key, tag->value, copier.copy(tag->stack)));
    }
    for (const auto& [key, value] : labels) {
      if (!is_thread_tag(key)) copies[id] = to.with(copies[id], key, value);
    }
  }
  return copies;
}

// `tags` is from `copy_tags`. Without a `shift`, the calls' times are not known.
void copy_calls(const Profile& from, const std::vector<TagSetId>& tags, std::optional<TimedCall::Time> shift,
                Profile& to) {
  for (TimedCall call : from.calls.all()) {
    const Tag& name = from.tags.tag(call.name);
    call.name = to.tags.intern(name.key, name.value);
    call.thread = tags[call.thread];
    call.start = call.start && shift ? std::optional(*call.start + *shift) : std::nullopt;
    to.calls.add(call);
  }
}

void turn_into_tags(Profile& profile, const Labels& labels) {
  if (labels.empty()) return;
  Profile from;
  std::swap(from, profile);
  profile.stacks = std::move(from.stacks);
  profile.recording = std::move(from.recording);
  profile.sources = std::move(from.sources);
  const std::vector<TagSetId> tags = copy_tags(from, labels, profile.tags);
  profile.copy_samples(from, [&](SampleKey key) { return SampleKey{tags[key.tags], key.stack}; });
  profile.calls = {};
  copy_calls(from, tags, TimedCall::Time(), profile);
}

// Another profiler's file may give its rate and its length, and no ticks.
std::uint64_t ticks_in(const Recording& recording) {
  if (recording.ticks + recording.missed_ticks > 0) return recording.ticks;
  return static_cast<std::uint64_t>(std::min(std::round(recording.seconds * recording.rate), 1e15));
}

double covered_seconds_in(const Recording& recording) {
  return static_cast<double>(ticks_in(recording)) * recording.count_weight() / 1e9;
}

int decimals_of(const Recording& recording) { return recording.amounts ? recording.amounts->decimals : 0; }

// Converts a count of `recording`, such as `filtered_out`, to the finer of the two recordings' units.
double in_finer_unit(std::uint64_t count, const Recording& recording, const Recording& other) {
  return static_cast<double>(count) * std::pow(10.0, std::max(decimals_of(other) - decimals_of(recording), 0));
}

void merge_series(Recording& into, const Recording& from) {
  const auto origin = std::min(into.start, from.start);
  const auto offset_of = [&](const Recording& recording) {
    return std::chrono::round<std::chrono::milliseconds>(recording.start - origin);
  };
  if (origin != into.start) append_series(into.resident, std::exchange(into.resident, {}), offset_of(into));
  append_series(into.resident, from.resident, offset_of(from));
}

void merge_times(Recording& into, const Recording& from) {
  merge_series(into, from);
  if (into.mode != from.mode) into.mode = Mode::Unstated;
  // The mean length of a tick is the covered time divided by the ticks, so both must cover the same files.
  if (into.ticks + from.ticks > 0 && into.is_timed()) {
    into.covered_seconds = covered_seconds_in(into) + covered_seconds_in(from);
    into.ticks = ticks_in(into) + ticks_in(from) - from.ticks;
  }
  if (into.amounts || into.seconds + from.seconds == 0) {
    into.rate = std::max(into.rate, from.rate);
  } else if (into.rate != from.rate) {
    into.rate = (into.rate * into.seconds + from.rate * from.seconds) / (into.seconds + from.seconds);
  }
  if (into.subject != from.subject) into.subject = "several programs";
  into.seconds += from.seconds;
  into.hole_seconds += from.hole_seconds;
  into.start = std::min(into.start, from.start);
  for (const Counter& counter : kCounters) into.*counter.member += from.*counter.member;
  into.has_states = into.has_states || from.has_states;
  into.children_left_out = into.children_left_out || from.children_left_out;
  into.warnings.insert(from.warnings.begin(), from.warnings.end());
  std::erase_if(into.labels, [&](const auto& label) { return !holds(from.labels, label); });
}

void merge_recordings(Recording& into, const Recording& from) {
  into.has_merged_lines = into.has_merged_lines || from.has_merged_lines;
  const double filtered_out =
      in_finer_unit(into.filtered_out, into, from) + in_finer_unit(from.filtered_out, from, into);
  std::optional<Amounts> amounts = from.amounts && decimals_of(from) >= decimals_of(into) ? from.amounts : into.amounts;
  if (into.rate > 0 && from.rate > 0) {
    merge_times(into, from);
  } else {
    into = {};
  }
  into.amounts = std::move(amounts);
  into.filtered_out = std::min(rounded(filtered_out), Profile::kMostSamples);
}

// Counts distinct pids, or distinct main threads if there are more, since merged hosts may have the same pids.
std::uint64_t count_processes(const TagTable& tags) {
  std::set<std::pair<std::string_view, std::string_view>> main_threads;
  for (TagSetId id = 1; id < tags.set_count(); ++id) {
    if (tags.last_of(id).key == kThreadNameTag && !tags.value_of(id, kMainThreadTag).empty()) {
      main_threads.emplace(tags.value_of(id, kPidTag), tags.last_of(id).value);
    }
  }
  return std::max(count_values(tags, kPidTag), main_threads.size());
}

// Converts a tally of `recording` so that it can be added to tallies of `other`.
Tally in_shared_unit(Tally tally, const Recording& recording, const Recording& other) {
  if (recording.is_timed() && !other.is_timed()) {
    tally = counted(std::max<std::uint64_t>(rounded(tally.weight / recording.count_weight()), 1));
  }
  if (other.amounts) tally.samples = 0;
  return tally;
}

// The profile's total count as a collapsed file would have it, or its number of samples if that is larger.
double size_of(const Profile& profile, const Recording& other) {
  const Recording& recording = profile.recording;
  const std::uint64_t counts = rounded(profile.total().weight / recording.count_weight());
  return in_finer_unit(std::max(counts, profile.total().samples), recording, other);
}

std::string measure_of(const Recording& recording) {
  if (recording.is_of_memory()) return "memory";
  return recording.amounts && !recording.amounts->measure.empty() ? printable(recording.amounts->measure) : "time";
}

bool has_all_times(const Profile& profile) {
  return profile.recording.is_timed() && (!profile.timeline.empty() || profile.empty());
}

}  // namespace

Result<void> check_same_kind(const Recording& a, const Recording& b) {
  if (measure_of(a) != measure_of(b)) {
    return fail(ErrorKind::Usage, fmt::format("one is of {} and the other of {}. Use files of the same kind.",
                                              measure_of(a), measure_of(b)));
  }
  if (!a.is_timed() || !b.is_timed()) return {};
  if (a.mode != b.mode && a.mode != Mode::Unstated && b.mode != Mode::Unstated) {
    return fail(ErrorKind::Usage,
                fmt::format("one is of {} time and the other of {} time. Use files of the same --mode.",
                            mode_name(a.mode), mode_name(b.mode)));
  }
  if (a.is_of_holders != b.is_of_holders) {
    return fail(ErrorKind::Usage, "one was saved with --blame and the other without. Give --blame here too.");
  }
  if (a.of_tasks == b.of_tasks) return {};
  return fail(ErrorKind::Usage, "one is of tasks and the other of threads. Record all with --tasks, or none.");
}

Result<void> check_alike(const Recording& a, const Recording& b) {
  TRY(check_same_kind(a, b));
  if (a.amounts || b.amounts) {
    if (a.is_timed() == b.is_timed() && (!a.is_timed() || (a.amounts && b.amounts))) return {};
    return fail(ErrorKind::Usage,
                "their numbers are not in the same unit, since only one holds times or samples of a known rate. Report "
                "each apart.");
  }
  return {};
}

Result<void> merge(Profile& into, const Profile& from) {
  TRY(check_alike(into.recording, from.recording));
  const double room = static_cast<double>(Profile::kMostSamples) - size_of(into, from.recording);
  if (size_of(from, into.recording) > room) {
    return fail(ErrorKind::Usage, "together they hold more than 2^53 samples. Merge fewer files.");
  }
  turn_into_tags(into, only_in(into.recording.labels, from.recording.labels));
  const std::vector<TagSetId> tags = copy_tags(from, only_in(from.recording.labels, into.recording.labels), into.tags);
  StackCopier copier(from.stacks, into.stacks);
  copier.copy_all();
  const auto key_for = [&](SampleKey key) { return SampleKey{tags[key.tags], copier.copy(key.stack)}; };

  const auto origin = std::min(into.recording.start, from.recording.start);
  const bool keeps_times = has_all_times(into) && has_all_times(from);
  if (!keeps_times || origin != into.recording.start) {
    into.calls.rewrite([&](TimedCall& call) {
      call.start =
          call.start && keeps_times ? std::optional(*call.start + (into.recording.start - origin)) : std::nullopt;
      return true;
    });
  }
  copy_calls(from, tags, keeps_times ? std::optional(from.recording.start - origin) : std::nullopt, into);
  if (keeps_times) {
    Timeline added = from.timeline;
    added.rekey(key_for);
    added.shift(from.recording.start - origin);
    if (origin != into.recording.start) into.timeline.shift(into.recording.start - origin);
    into.timeline.append(added);
  } else if ((into.recording.is_timed() && !from.recording.is_timed()) ||
             (from.recording.amounts && !into.recording.amounts)) {
    into.reweigh([&](Tally tally) { return in_shared_unit(tally, into.recording, from.recording); });
  } else {
    into.timeline = {};
  }
  from.for_each([&](SampleKey key, Tally tally) {
    into.add(key_for(key), in_shared_unit(tally, from.recording, into.recording));
  });

  // The rotated files of one long run contain the same processes, so the counts must not be summed.
  const std::uint64_t processes = std::max(into.recording.processes, from.recording.processes);
  merge_recordings(into.recording, from.recording);
  into.recording.processes = std::max(processes, count_processes(into.tags));
  for (const auto& [file, excerpt] : from.sources) into.sources[file].insert(excerpt.begin(), excerpt.end());
  return {};
}

}  // namespace pystack
