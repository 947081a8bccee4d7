#include "profile/timeline.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace pystack {
namespace {

using namespace std::chrono_literals;
using Extent = Timeline::Extent;
using Span = Timeline::Span;

constexpr Timeline::Time kNarrowest = 100us;
constexpr Timeline::Time kWidest = 24h;

// The tolerance for joining spans. In wall mode, the spans of an unchanging stack have exactly the same weight per
// covered time, but CPU time fluctuates.
constexpr double kMostUneven = 0.01;

Extent extent_of(const Timeline::Slot& slot) { return {slot.ticks, static_cast<Weight>(slot.covered.count())}; }

// Whether `b` directly follows `a` with the same density of samples and weight, so that the two can be merged.
bool continues(const Span& a, Extent of_a, const Span& b, Extent of_b) {
  if (a.first + a.length != b.first || of_a.ticks == 0 || of_b.ticks == 0) return false;
  const bool has_same_samples = a.tally.samples % of_a.ticks == 0 && b.tally.samples % of_b.ticks == 0 &&
                                a.tally.samples / of_a.ticks == b.tally.samples / of_b.ticks;
  const double expected = a.tally.weight * of_b.covered;
  return has_same_samples && std::abs(b.tally.weight * of_a.covered - expected) <= expected * kMostUneven;
}

}  // namespace

Timeline::Extents::Extents(const std::vector<Slot>& slots) : before_(slots.size() + 1) {
  for (std::size_t index = 0; index < slots.size(); ++index) {
    const Extent extent = extent_of(slots[index]);
    before_[index + 1] = {before_[index].ticks + extent.ticks, before_[index].covered + extent.covered};
  }
}

Extent Timeline::Extents::of(const Span& span) const {
  const Extent& start = before_[span.first];
  const Extent& end = before_[span.first + span.length];
  return {end.ticks - start.ticks, end.covered - start.covered};
}

Timeline::Timeline(std::vector<Slot> slots, std::vector<Span> spans)
    : slots_(std::move(slots)), spans_(std::move(spans)) {}

void Timeline::start(double rate, std::size_t capacity) {
  using Seconds = std::chrono::duration<double>;
  // Rounded down, since the ticks' own lengths are rounded either way.
  step_ = std::chrono::floor<Time>(std::clamp<Seconds>(Seconds(1 / rate), kNarrowest, kWidest)) - 1ns;
  capacity_ = capacity;
}

void Timeline::add_slot(const Slot& slot) {
  if (is_open_ && slot.ticks > 0 && slots_.back().covered < step_) {
    Slot& last = slots_.back();
    last = {last.start, slot.end, last.ticks + slot.ticks, last.covered + slot.covered};
    return;
  }
  close_slot();
  const std::size_t room = capacity_ + 2 * tracks_.size();
  while (slots_.size() > capacity_ || (slots_.size() > 1 && spans_.size() > room)) halve();
  slots_.push_back(slot);
  is_open_ = slot.ticks > 0;
}

void Timeline::add(SampleKey key, Tally tally) {
  Track& track = tracks_[key.packed()];
  if (track.open == kNone) {
    track.open = static_cast<std::uint32_t>(spans_.size());
    spans_.push_back({key, static_cast<std::uint32_t>(slots_.size() - 1), 1, {}});
  }
  spans_[track.open].tally += tally;
}

void Timeline::close_slot() {
  if (!std::exchange(is_open_, false)) return;
  const Extent extent = extent_of(slots_.back());
  std::size_t kept = first_open_;
  for (std::size_t index = first_open_; index < spans_.size(); ++index) {
    const Span span = spans_[index];
    Track& track = tracks_[span.key.packed()];
    if (track.closed != kNone && continues(spans_[track.closed], track.extent, span, extent)) {
      ++spans_[track.closed].length;
      spans_[track.closed].tally += span.tally;
      track = {track.closed, kNone, {track.extent.ticks + extent.ticks, track.extent.covered + extent.covered}};
    } else {
      track = {static_cast<std::uint32_t>(kept), kNone, extent};
      spans_[kept++] = span;
    }
  }
  spans_.resize(kept);
  first_open_ = kept;
}

void Timeline::halve() {
  const Extents extents(slots_);
  for (std::size_t index = 0, size = spans_.size(); index < size; ++index) {
    Span span = spans_[index];
    std::uint32_t end = span.first + span.length;
    if (span.length > 1) {
      // If the span's first or last slot is being merged with a slot outside the span, split it off as its own span.
      const Extent whole = extents.of(span);
      const std::uint64_t samples_per_tick = span.tally.samples / std::max<std::uint64_t>(whole.ticks, 1);
      const double weight_per_time = span.tally.weight / std::max(whole.covered, 1.0);
      const auto split_off = [&](std::uint32_t slot) {
        const Extent extent = extent_of(slots_[slot]);
        const Tally part{samples_per_tick * extent.ticks,
                         std::min(std::round(weight_per_time * extent.covered), span.tally.weight)};
        spans_.push_back({span.key, slot / 2, 1, part});
        span.tally = {span.tally.samples - part.samples, span.tally.weight - part.weight};
      };
      if (span.first % 2 == 1) split_off(span.first++);
      if (end % 2 == 1 && end != slots_.size()) split_off(--end);
      if (span.first == end) {
        spans_.back().tally += std::exchange(span.tally, {});  // What rounding has left over.
      }
    }
    spans_[index] = {span.key, span.first / 2, (end + 1) / 2 - span.first / 2, span.tally};
  }
  for (std::size_t index = 0; index < slots_.size(); index += 2) {
    const Slot a = slots_[index];
    const Slot b = index + 1 < slots_.size() ? slots_[index + 1] : Slot{a.start, a.end};
    slots_[index / 2] = {std::min(a.start, b.start), std::max(a.end, b.end), a.ticks + b.ticks,
                         std::min(a.covered, Time::max() - b.covered) + b.covered};
  }
  slots_.resize((slots_.size() + 1) / 2);
  step_ = std::min(2 * step_, kWidest);
  join_spans();
}

// Drops the empty spans, joins those that can be joined, and ends the open slot.
void Timeline::join_spans() {
  std::erase_if(spans_, [](const Span& span) { return span.tally.empty(); });
  std::sort(spans_.begin(), spans_.end(), [](const Span& a, const Span& b) {
    return std::tuple(a.key.packed(), a.first, a.length) < std::tuple(b.key.packed(), b.first, b.length);
  });
  const auto join_if = [&](auto absorbs) {
    std::size_t kept = 0;
    for (const Span& span : spans_) {
      if (kept == 0 || spans_[kept - 1].key.packed() != span.key.packed() || !absorbs(spans_[kept - 1], span)) {
        spans_[kept++] = span;
      } else {
        spans_[kept - 1].length = span.first + span.length - spans_[kept - 1].first;
        spans_[kept - 1].tally += span.tally;
      }
    }
    spans_.resize(kept);
  };
  const Extents extents(slots_);
  join_if([](const Span& a, const Span& b) { return a.first == b.first && a.length == b.length; });
  join_if([&](const Span& a, const Span& b) { return continues(a, extents.of(a), b, extents.of(b)); });

  is_open_ = false;
  first_open_ = spans_.size();
  tracks_.clear();
  if (step_ == Time()) return;
  for (std::uint32_t index = 0; index < spans_.size(); ++index) {
    tracks_[spans_[index].key.packed()] = {index, kNone, extents.of(spans_[index])};
  }
}

void Timeline::keep_between(Time from, Time until) {
  const Extents extents(slots_);
  for (Span& span : spans_) {
    // The slots of one span are of one recording, and so in the order of time.
    const auto first_from = [&](Time time) {
      const auto begin = slots_.begin() + span.first;
      const auto is_earlier = [&](const Slot& slot) { return slot.start + (slot.end - slot.start) / 2 < time; };
      return static_cast<std::uint32_t>(std::partition_point(begin, begin + span.length, is_earlier) - slots_.begin());
    };
    const std::uint32_t first = first_from(from);
    Span part{span.key, first, std::max(first_from(until), first) - first, {}};
    if (part.length == span.length) continue;
    const Extent whole = extents.of(span);
    const Extent kept = extents.of(part);
    part.tally = {span.tally.samples / std::max<std::uint64_t>(whole.ticks, 1) * kept.ticks,
                  std::round(span.tally.weight * kept.covered / std::max(whole.covered, 1.0))};
    span = part;
  }
  join_spans();
}

void Timeline::coarsen_to(std::size_t capacity) {
  while (slots_.size() > 1 && std::max(slots_.size(), spans_.size()) > capacity) halve();
}

void Timeline::shift(Time offset) {
  for (Slot& slot : slots_) {
    slot.start += offset;
    slot.end += offset;
  }
}

void Timeline::append(const Timeline& other) {
  close_slot();
  for (Span span : other.spans_) {
    span.first += static_cast<std::uint32_t>(slots_.size());
    spans_.push_back(span);
  }
  slots_.insert(slots_.end(), other.slots_.begin(), other.slots_.end());
  first_open_ = spans_.size();
}

}  // namespace pystack
