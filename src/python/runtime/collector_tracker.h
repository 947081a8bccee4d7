#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "python/runtime/collector_calls.h"
#include "python/runtime/thread.h"

namespace pystack::python {

class Interpreter;

// The members of a `_gc_runtime_state` that we read at every sample.
struct GcState {
  bool collecting = false;
  Address frame = 0;
  std::uint64_t collections = 0;  // Of all generations. It rises near the end of each, and so tells them apart.
};

// `memory` is a Mirror or a PageCache.
template <class Memory>
Read<GcState> read_gc_state(Memory& memory, Address address, const Layout& layout) {
  const auto& collector = layout.collector;
  GcState state;
  TRY_SET(const std::int32_t collecting, get(memory, address, collector.collecting));
  state.collecting = collecting != 0;
  TRY_SET(state.frame, get(memory, address, collector.frame));
  for (const auto field : {collector.young_collections, collector.middle_collections, collector.old_collections}) {
    state.collections += get(memory, address, field).value_or(0);
  }
  return state;
}

// Finds the thread that runs one interpreter's garbage collector, and the place of the collector in its stack.
//
// From 3.15, `_gc_runtime_state.frame` gives both. Older versions have only the flag `collecting`, which stays set
// while a finalizer lets other threads run. It even stays set for good in the child of a fork that was made during a
// collection. So the flag alone marks nobody, and we go by the first of these that applies:
//
// 1. A thread has a frame that the collector called (`CollectorCalls`). The collector is under that frame.
// 2. A thread was found in the collector earlier in this collection, and its frame is still at that instruction.
// 3. The only thread that can be running stands still. The collector is on top of its stack.
class CollectorTracker {
 public:
  // `interpreter` must have its address, objects and code cache already.
  explicit CollectorTracker(Interpreter& interpreter);

  struct Place {
    Address thread = 0;     // Of the `PyThreadState`. Null if no thread is known to be collecting.
    std::size_t depth = 0;  // How many frames of the thread's chain are under the collector.
  };

  // To be called once in each sample, after the stacks were read. `gil_switches` is as `Interpreter::gil_switches`,
  // and is from the same copy as `state`.
  Place locate(const GcState& state, std::uint64_t gil_switches);

 private:
  // A place, with enough of the frame there to tell whether a later sample still shows it.
  struct Sighting {
    Place place;
    StackId stack = kEmptyStack;  // Under the collector.
    std::uint32_t unit = 0;       // Of the frame that is directly under the collector.
    Address callee = 0;           // The code of the frame that is directly above the collector, or null.

    bool operator==(const Sighting& other) const {
      return place.thread == other.place.thread && place.depth == other.place.depth && stack == other.stack &&
             unit == other.unit && callee == other.callee;
    }
  };

  struct Runner {
    const Thread* thread = nullptr;
    bool is_alone = false;  // No other thread can have begun this collection.
  };

  static Sighting sight(const Thread& thread, std::size_t depth);
  [[nodiscard]] Place find_frame(Address frame) const;
  [[nodiscard]] Runner find_runner() const;
  [[nodiscard]] Sighting sight_again(const Sighting& earlier) const;
  [[nodiscard]] bool stands_still(const Thread& thread) const;
  [[nodiscard]] bool has_ended() const;
  std::optional<Place> find_callee(const Runner& runner, bool& is_conclusive);
  Place infer(const Runner& runner);

  Interpreter& interpreter_;
  CollectorCalls calls_;

  // Whether the GIL has stayed with one thread since `collecting` was last seen clear.
  bool is_gil_kept_ = false;
  std::uint64_t gil_switches_ = 0;

  // About the collection that is under way.
  struct Collection {
    std::uint64_t number = 0;  // `GcState::collections`
    Sighting under_callee;     // By rule 1.
    Sighting on_top;           // By rule 3.
    bool is_on_top_proven = false;
    int moves = 0;  // How often rule 3 found the running thread at another instruction than before.
  } collection_;
};

}  // namespace pystack::python
