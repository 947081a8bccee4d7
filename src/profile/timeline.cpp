#include "profile/timeline.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace pystack {
namespace {

using namespace std::chrono_literals;
using Span = Timeline::Span;

constexpr Timeline::Time kNarrowest = 100us;
constexpr Timeline::Time kWidest = 24h;

// A slot lasts until the next tick, unless that comes this much later: then nothing is claimed for the time between.
constexpr Timeline::Time kLongestBridge = 100ms;

std::uint64_t key_of(const Span& span) { return pair_key(span.thread, span.stack); }

std::uint64_t per_tick(std::uint64_t count, std::uint64_t ticks) {
  return ticks != 0 && count % ticks == 0 ? count / ticks : 0;
}

}  // namespace

Timeline::Timeline(std::vector<Slot> slots, std::vector<Span> spans)
    : slots_(std::move(slots)), spans_(std::move(spans)) {}

void Timeline::start(double rate, std::size_t capacity) {
  using Seconds = std::chrono::duration<double>;
  period_ = step_ = std::chrono::round<Time>(std::clamp<Seconds>(Seconds(1 / rate), kNarrowest, kWidest));
  capacity_ = capacity;
}

void Timeline::advance(Time now) {
  if (is_open_ && now < slots_.back().end) {
    ++slots_.back().ticks;
    return;
  }
  close_slot();
  const std::size_t room = capacity_ + 2 * tracks_.size();
  while (slots_.size() > capacity_ || (slots_.size() > 1 && spans_.size() > room)) halve();

  const Time last_end = slots_.empty() ? Time() : slots_.back().end;
  // A tick that was due at the very end of its period is read in the next one.
  const Time lateness = step_ == period_ && now - last_end < 2 * step_ ? step_ : Time();
  const Time start = last_end + std::max(now - lateness - last_end, Time()) / step_ * step_;
  if (!slots_.empty() && start - last_end > std::max(kLongestBridge, step_)) {
    slots_.push_back({last_end, start, 0});
  } else if (!slots_.empty()) {
    slots_.back().end = start;
  }
  slots_.push_back({start, start + step_, 1});
  is_open_ = true;
}

void Timeline::add(ThreadIndex thread, StackId stack, std::uint64_t count) {
  Track& track = tracks_[pair_key(thread, stack)];
  if (track.open == kNone) {
    track.open = static_cast<std::uint32_t>(spans_.size());
    spans_.push_back({thread, stack, static_cast<std::uint32_t>(slots_.size() - 1), 1, 0});
  }
  spans_[track.open].count += count;
}

void Timeline::close_slot() {
  if (!std::exchange(is_open_, false)) return;
  std::size_t kept = first_open_;
  for (std::size_t index = first_open_; index < spans_.size(); ++index) {
    const Span span = spans_[index];
    Track& track = tracks_[key_of(span)];
    const std::uint64_t density = per_tick(span.count, slots_.back().ticks);
    track.open = kNone;
    if (density != 0 && density == track.per_tick &&
        spans_[track.closed].first + spans_[track.closed].length == span.first) {
      ++spans_[track.closed].length;
      spans_[track.closed].count += span.count;
    } else {
      track.closed = static_cast<std::uint32_t>(kept);
      track.per_tick = density;
      spans_[kept++] = span;
    }
  }
  spans_.resize(kept);
  first_open_ = kept;
}

std::vector<std::uint64_t> Timeline::ticks_before() const {
  std::vector<std::uint64_t> before(slots_.size() + 1);
  for (std::size_t index = 0; index < slots_.size(); ++index) before[index + 1] = before[index] + slots_[index].ticks;
  return before;
}

void Timeline::halve() {
  const std::vector<std::uint64_t> before = ticks_before();
  for (std::size_t index = 0, size = spans_.size(); index < size; ++index) {
    Span span = spans_[index];
    std::uint32_t end = span.first + span.length;
    if (span.length > 1) {
      // A slot at either end that is joined with one outside the span becomes a span of its own.
      const std::uint64_t density = per_tick(span.count, before[end] - before[span.first]);
      const auto split_off = [&](std::uint32_t slot) {
        spans_.push_back({span.thread, span.stack, slot / 2, 1, density * slots_[slot].ticks});
        span.count -= spans_.back().count;
      };
      if (span.first % 2 == 1) split_off(span.first++);
      if (end % 2 == 1 && end != slots_.size()) split_off(--end);
    }
    spans_[index] = {span.thread, span.stack, span.first / 2, (end + 1) / 2 - span.first / 2, span.count};
  }
  for (std::size_t index = 0; index < slots_.size(); index += 2) {
    const Slot a = slots_[index];
    const Slot b = index + 1 < slots_.size() ? slots_[index + 1] : Slot{a.start, a.end, 0};
    slots_[index / 2] = {std::min(a.start, b.start), std::max(a.end, b.end), a.ticks + b.ticks};
  }
  slots_.resize((slots_.size() + 1) / 2);
  step_ = std::min(2 * step_, kWidest);
  tidy();
}

// Joins the spans that can be joined, and ends the open slot.
void Timeline::tidy() {
  std::erase_if(spans_, [](const Span& span) { return span.count == 0; });
  std::sort(spans_.begin(), spans_.end(), [](const Span& a, const Span& b) {
    return std::tie(a.thread, a.stack, a.first, a.length) < std::tie(b.thread, b.stack, b.first, b.length);
  });
  const auto fold = [&](auto absorbs) {
    std::size_t kept = 0;
    for (const Span& span : spans_) {
      if (kept == 0 || key_of(spans_[kept - 1]) != key_of(span) || !absorbs(spans_[kept - 1], span)) {
        spans_[kept++] = span;
      } else {
        spans_[kept - 1].length = span.first + span.length - spans_[kept - 1].first;
        spans_[kept - 1].count += span.count;
      }
    }
    spans_.resize(kept);
  };
  const std::vector<std::uint64_t> before = ticks_before();
  const auto density = [&](const Span& span) {
    return per_tick(span.count, before[span.first + span.length] - before[span.first]);
  };
  fold([](const Span& a, const Span& b) { return a.first == b.first && a.length == b.length; });
  fold([&](const Span& a, const Span& b) {
    return a.first + a.length == b.first && density(a) != 0 && density(a) == density(b);
  });

  is_open_ = false;
  first_open_ = spans_.size();
  tracks_.clear();
  if (step_ == Time()) return;
  for (std::uint32_t index = 0; index < spans_.size(); ++index) {
    tracks_[key_of(spans_[index])] = {index, kNone, density(spans_[index])};
  }
}

void Timeline::coarsen_to(std::size_t capacity) {
  while (slots_.size() > 1 && std::max(slots_.size(), spans_.size()) > capacity) halve();
}

void Timeline::shift(Time offset) {
  for (Slot& slot : slots_) slot = {slot.start + offset, slot.end + offset, slot.ticks};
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
