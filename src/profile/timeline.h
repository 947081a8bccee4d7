#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/integer_map.h"
#include "profile/tally.h"

namespace pystack {

// Records when each sample was taken. Time is divided into slots, which are merged in pairs whenever the capacity is
// exceeded. So a long run loses the order of the samples within a slot, but never a sample.
class Timeline {
 public:
  using Time = std::chrono::nanoseconds;  // Since the start of the recording.

  // The limit on slots, and on spans, not counting two spans for each key.
  static constexpr std::size_t kCapacity = std::size_t{1} << 17;

  // A slot without ticks is a hole.
  struct Slot {
    Time start{};
    Time end{};
    std::uint64_t ticks = 0;
    Time covered{};  // The time that its ticks represent: its length, minus any hole merged into it.
  };

  // The samples of one key in consecutive slots. If there are several slots, each of their ticks has the same number of
  // samples, and the weight is spread evenly over their covered time.
  struct Span {
    SampleKey key;
    std::uint32_t first = 0;
    std::uint32_t length = 1;
    Tally tally;
  };

  // The sums over a run of slots.
  struct Extent {
    std::uint64_t ticks = 0;
    Weight covered = 0;
  };

  // Returns the extent of any span in constant time.
  class Extents {
   public:
    explicit Extents(const std::vector<Slot>& slots);
    [[nodiscard]] Extent of(const Span& span) const;

   private:
    std::vector<Extent> before_;  // Prefix sums: entry i covers the slots before slot i.
  };

  Timeline() = default;
  Timeline(std::vector<Slot> slots, std::vector<Span> spans);

  // Starts recording at `rate` ticks a second. Until then, `begin_tick` and `add_hole` do nothing.
  void start(double rate, std::size_t capacity = kCapacity);

  // The samples added next cover the time from `from` to `until`.
  void begin_tick(Time from, Time until) {
    if (step_ != Time()) add_slot({from, until, 1, until - from});
  }

  void add_hole(Time from, Time until) {
    if (step_ != Time()) add_slot({from, until});
  }

  // Whether a tick has begun, to which `add` may add.
  [[nodiscard]] bool is_open() const { return is_open_; }
  void add(SampleKey key, Tally tally);

  [[nodiscard]] bool empty() const { return spans_.empty(); }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  [[nodiscard]] const std::vector<Span>& spans() const { return spans_; }  // In no particular order.

  // Gives each span the key that `key_for(key)` returns, and drops it if that returns nothing.
  template <class KeyFor>
  void rekey(KeyFor key_for) {
    for (Span& span : spans_) {
      const std::optional<SampleKey> key = key_for(span.key);
      span.key = key.value_or(SampleKey());
      if (!key) span.tally = {};
    }
    join_spans();
  }

  // Drops the samples of the slots whose middle is not from `from` to `until`.
  void keep_between(Time from, Time until);

  // Merges slots until neither slots nor spans exceed `capacity`, or only one slot is left.
  void coarsen_to(std::size_t capacity);

  void shift(Time offset);

  // Adds the slots and spans of another recording, which may overlap ours in time.
  void append(const Timeline& other);

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  // Indexes of the spans of one key that can still grow.
  struct Track {
    std::uint32_t closed = kNone;
    std::uint32_t open = kNone;
    Extent extent = {};  // The extent of the `closed` span.
  };

  void add_slot(const Slot& slot);
  void close_slot();
  void halve();
  void join_spans();

  std::vector<Slot> slots_;
  std::vector<Span> spans_;

  Time step_{};  // A slot takes further ticks until it is this long.
  std::size_t capacity_ = kCapacity;
  bool is_open_ = false;
  std::size_t first_open_ = 0;  // Spans from this index on cover only the last slot.
  IntegerMap<Track> tracks_;
};

}  // namespace pystack
