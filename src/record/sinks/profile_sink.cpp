#include "record/sinks/profile_sink.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>

namespace pystack {
namespace {

constexpr std::size_t kMaxHeld = 1 << 20;

// Whether they differ only in their subject. A few words compare faster than each member by itself.
bool are_alike(const Sample& a, const Sample& b) {
  constexpr std::size_t kSize = offsetof(Sample, quality) + sizeof(Quality);
  static_assert(kSize == sizeof a.stack + sizeof a.tags + sizeof a.weight + sizeof a.quality);
  static_assert(std::has_unique_object_representations_v<Quality>);
  return std::memcmp(&a, &b, kSize) == 0 && a.call == b.call;
}

}  // namespace

void ProfileSink::start(const Tick& tick) {
  if (tick.hole != Duration()) profile_.timeline.add_hole(tick.from - tick.hole - origin_, tick.from - origin_);
  profile_.timeline.begin_tick(tick.from - origin_, tick.until - origin_);
  calls_.forget_before(tick.from);
}

void ProfileSink::begin_tick(const Tick& tick) {
  has_tick_ = true;
  release(held_.size() > kMaxHeld);
  if (held_.empty()) return start(tick);
  held_.push_back({{}, {}, kNoCall, true});
  held_ticks_.push_back(tick);
}

void ProfileSink::add_or_hold(SampleKey key, Tally tally, CallId call) {
  if (call == kNoCall && held_.empty()) {
    profile_.add(key, tally);
  } else {
    held_.push_back({key, tally, call});
  }
}

void ProfileSink::release(bool is_urgent) {
  for (; !held_.empty(); held_.pop_front()) {
    const Held& next = held_.front();
    if (next.is_tick) {
      start(held_ticks_.front());
      held_ticks_.pop_front();
      continue;
    }
    const std::optional<TagSetId> tags = calls_.add_tags(next.call, next.key.tags, is_urgent);
    if (!tags) return;
    profile_.add({*tags, next.key.stack}, next.tally);
  }
}

// Neighbours are often alike, such as the idle workers of a pool, and a run of them needs only one look-up.
void ProfileSink::add(const Tick& /*tick*/, const PythonProcess& /*process*/, std::span<const Sample> samples) {
  for (auto first = samples.begin(); first != samples.end();) {
    const auto end =
        std::find_if(first + 1, samples.end(), [&](const Sample& next) { return !are_alike(*first, next); });
    if (first->weight != Duration()) add(*first, static_cast<std::uint64_t>(end - first));
    first = end;
  }
}

void ProfileSink::add(const Sample& sample, std::uint64_t count) {
  Recording& recording = profile_.recording;
  switch (sample.quality.python) {
    case python::Quality::Lost: recording.lost += count; break;
    case python::Quality::Broken: recording.broken += count; break;
    case python::Quality::Unfinished: recording.unfinished += count; break;
    case python::Quality::LacksLine: recording.lacking_lines += count; break;
    case python::Quality::Whole: break;
  }
  if (sample.stack == kEmptyStack) return;
  if (sample.quality.lacks_native_frames) recording.native_missed += count;
  if (sample.quality.lacks_outer_native_frames) recording.native_broken += count;
  if (sample.quality.has_scanned_native_frame) recording.native_scanned += count;
  add_or_hold({sample.tags, sample.stack},
              {count, static_cast<Weight>(count) * static_cast<Weight>(sample.weight.count())}, sample.call);
}

void ProfileSink::add_unsampled(const char* marker, TagSetId tags, Duration time) {
  StackTable& stacks = profile_.stacks;
  add_or_hold({tags, stacks.push(kEmptyStack, stacks.intern_label(FrameKind::Marker, marker))},
              {0, static_cast<Weight>(time.count())}, kNoCall);
}

}  // namespace pystack
