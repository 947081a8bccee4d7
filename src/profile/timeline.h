#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "base/integer_map.h"
#include "profile/stack_table.h"

namespace pystack {

using ThreadIndex = std::uint32_t;

// When each sample was taken. Time is cut into slots, which are joined in pairs whenever there is too much to keep.
// So a long run loses the order of the samples within a slot, but never a sample.
class Timeline {
 public:
  using Time = std::chrono::nanoseconds;  // Since the start of the recording.

  // How many spans it keeps besides two for each pair of thread and stack, and how many slots.
  static constexpr std::size_t kCapacity = std::size_t{1} << 17;

  struct Slot {
    Time start{};
    Time end{};
    std::uint64_t ticks = 0;
  };

  // Samples of one stack in consecutive slots. One that has several slots has the same number at each of their ticks.
  struct Span {
    ThreadIndex thread = 0;
    StackId stack = kEmptyStack;
    std::uint32_t first = 0;
    std::uint32_t length = 1;
    std::uint64_t count = 0;
  };

  Timeline() = default;
  Timeline(std::vector<Slot> slots, std::vector<Span> spans);

  // Makes it take samples, `rate` ticks a second. Until then `begin_tick` does nothing.
  void start(double rate, std::size_t capacity = kCapacity);

  void begin_tick(Time now) {
    if (step_ != Time()) advance(now);
  }

  // Whether a tick has begun, to which `add` may add.
  [[nodiscard]] bool is_open() const { return is_open_; }
  void add(ThreadIndex thread, StackId stack, std::uint64_t count);

  [[nodiscard]] bool empty() const { return spans_.empty(); }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  [[nodiscard]] const std::vector<Span>& spans() const { return spans_; }  // In no particular order.

  // By slot, and one more: the ticks in all the slots before it.
  [[nodiscard]] std::vector<std::uint64_t> ticks_before() const;

  // Lets `change(span)` give each span another thread and stack. Those for which it returns false are dropped.
  template <class Change>
  void rewrite(Change change) {
    std::size_t kept = 0;
    for (Span span : spans_) {
      if (change(span)) spans_[kept++] = span;
    }
    spans_.resize(kept);
    tidy();
  }

  // Joins slots until there are at most `capacity` of them and of spans, or only one is left.
  void coarsen_to(std::size_t capacity);

  void shift(Time offset);

  // Adds the slots and spans of another recording, which may overlap ours in time.
  void append(const Timeline& other);

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  // The spans of one thread and stack that can still grow, as indexes.
  struct Track {
    std::uint32_t closed = kNone;
    std::uint32_t open = kNone;
    std::uint64_t per_tick = 0;  // Of the closed one. Zero if its ticks differ.
  };

  void advance(Time now);
  void close_slot();
  void halve();
  void tidy();

  std::vector<Slot> slots_;
  std::vector<Span> spans_;

  Time period_{};
  Time step_{};  // The width of new slots.
  std::size_t capacity_ = kCapacity;
  bool is_open_ = false;
  std::size_t first_open_ = 0;  // The spans from here on are of the last slot alone.
  IntegerMap<Track> tracks_;
};

}  // namespace pystack
