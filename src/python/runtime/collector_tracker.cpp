#include "python/runtime/collector_tracker.h"

#include <algorithm>

#include "python/runtime/interpreter.h"

namespace pystack::python {
namespace {

// A stack is copied a moment before the flag, so the first sample of a collection may show the instruction before it.
// A thread that moves more often than that is running bytecode.
constexpr int kMaxMoves = 1;

bool has_stack(const Thread& thread) { return thread.quality() != Quality::Lost; }

}  // namespace

CollectorTracker::CollectorTracker(Interpreter& interpreter)
    : interpreter_(interpreter), calls_(interpreter.objects(), interpreter.codes(), interpreter.collector()) {}

CollectorTracker::Sighting CollectorTracker::sight(const Thread& thread, std::size_t depth) {
  const std::vector<ChainedFrame>& frames = thread.chain().frames();
  const auto is_shown = [](const ChainedFrame& frame) { return frame.shown; };
  const auto callee = std::find_if(frames.begin() + static_cast<std::ptrdiff_t>(depth), frames.end(), is_shown);
  // Entry frames belong to the call above them, and come and go with it.
  while (depth > 0 && !frames[depth - 1].code) --depth;
  Sighting sighting{{thread.address(), depth}};
  if (depth > 0) {
    sighting.stack = frames[depth - 1].stack;
    sighting.unit = frames[depth - 1].unit;
  }
  if (callee != frames.end()) sighting.callee = callee->code->address;
  return sighting;
}

// What this sample shows at the same depth of the same thread. Empty if the stack no longer reaches that far.
CollectorTracker::Sighting CollectorTracker::sight_again(const Sighting& earlier) const {
  const Thread* thread = interpreter_.find_thread(earlier.place.thread);
  if (thread == nullptr || !has_stack(*thread) || thread->chain().size() < earlier.place.depth) return {};
  return sight(*thread, earlier.place.depth);
}

CollectorTracker::Place CollectorTracker::find_frame(Address frame) const {
  // It is mostly in a thread that runs, so the stacks of the others are searched last.
  for (const bool runs : {true, false}) {
    for (const Interpreter::Member& member : interpreter_.members()) {
      const Thread& thread = *member.thread;
      if (interpreter_.runs_python(thread) != runs || !has_stack(thread)) continue;
      const std::vector<ChainedFrame>& frames = thread.chain().frames();
      const auto found =
          std::find_if(frames.rbegin(), frames.rend(), [&](const ChainedFrame& next) { return next.address == frame; });
      if (found != frames.rend()) return {thread.address(), static_cast<std::size_t>(frames.rend() - found)};
    }
  }
  return {};
}

// The holder of the GIL or, without a GIL, the only attached thread. There, the collector suspends the other threads
// for a part of each collection.
CollectorTracker::Runner CollectorTracker::find_runner() const {
  Runner runner;
  bool is_world_stopped = false;
  for (const Interpreter::Member& member : interpreter_.members()) {
    is_world_stopped = is_world_stopped || (member.is_in_batch && member.thread->state().suspended);
    if (!interpreter_.runs_python(*member.thread)) continue;
    if (runner.thread != nullptr) return {};
    runner.thread = member.thread.get();
  }
  if (runner.thread == nullptr || !has_stack(*runner.thread)) return {};
  runner.is_alone =
      is_world_stopped || (is_gil_kept_ && (interpreter_.has_gil() || interpreter_.members().size() == 1));
  return runner;
}

// Whether the collection has ended since the sample.
bool CollectorTracker::has_ended() const {
  const Objects& objects = interpreter_.objects();
  objects.memory().forget();
  const Read<GcState> now = read_gc_state(objects.memory(), interpreter_.collector(), objects.layout());
  return now && (!now->collecting || now->collections != collection_.number);
}

// Reads the top frame once more. A thread that has moved on is excused if the collection has ended meanwhile.
bool CollectorTracker::stands_still(const Thread& thread) const {
  const ChainedFrame* top = thread.chain().last_with_code(thread.chain().size());
  return top == nullptr || calls_.is_unmoved(*top) || has_ended();
}

// Rule 1, or nothing if it does not apply. `is_conclusive` is set to that of the search in the runner's stack.
std::optional<CollectorTracker::Place> CollectorTracker::find_callee(const Runner& runner, bool& is_conclusive) {
  Sighting& known = collection_.under_callee;
  if (known.callee != 0 && sight_again(known) == known) return known.place;
  for (const Interpreter::Member& member : interpreter_.members()) {
    const Thread& thread = *member.thread;
    if (!has_stack(thread) || (runner.is_alone && &thread != runner.thread)) continue;
    const CollectorCalls::Search found = calls_.search(thread.chain());
    if (&thread == runner.thread) is_conclusive = found.is_conclusive;
    if (!found.callee) continue;
    // The arguments were read after the sample. A finalizer that reference counting had called looks the same as one of
    // the collector once it has returned, and any collection within it has ended by then.
    if (has_ended()) return Place();
    known = sight(thread, *found.callee);
    return known.place;
  }
  return std::nullopt;
}

CollectorTracker::Place CollectorTracker::infer(const Runner& runner) {
  bool is_conclusive = true;
  if (const std::optional<Place> place = find_callee(runner, is_conclusive)) return *place;

  // Rule 2. Frames above the place are callees that rule 1 does not know, such as those of a C destructor.
  Sighting& on_top = collection_.on_top;
  if (collection_.is_on_top_proven) {
    Sighting again = sight_again(on_top);
    again.callee = 0;
    if (again == on_top) return on_top.place;
  }

  // Rule 3.
  if (runner.thread == nullptr || collection_.moves > kMaxMoves) return {};
  const Sighting sighting = sight(*runner.thread, runner.thread->chain().size());
  const bool is_repeated = sighting == on_top;
  if (!is_repeated && on_top.place.thread != 0) ++collection_.moves;
  on_top = sighting;
  const bool is_proven = runner.is_alone && is_conclusive && collection_.moves == 0;
  const bool is_found = collection_.moves <= kMaxMoves && (is_proven || stands_still(*runner.thread));
  collection_.is_on_top_proven = is_found && (is_proven || is_repeated);
  return is_found ? sighting.place : Place();
}

CollectorTracker::Place CollectorTracker::locate(const GcState& state, std::uint64_t gil_switches) {
  is_gil_kept_ = !state.collecting || (is_gil_kept_ && gil_switches == gil_switches_);
  gil_switches_ = gil_switches;
  if (!state.collecting || state.collections != collection_.number) collection_ = {state.collections, {}, {}};
  if (!state.collecting) return {};
  if (interpreter_.objects().layout().collector.frame) return state.frame == 0 ? Place() : find_frame(state.frame);
  return infer(find_runner());
}

}  // namespace pystack::python
