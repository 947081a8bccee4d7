#include "python/stack/data_stack_walk.h"

#include <algorithm>

#include "python/stack/call_history.h"

namespace pystack::python {
namespace {

// `current_frame` is copied at another instant than the frames, so it may differ from the top that the walk finds. If
// that is the cause, it also differs from copy to copy. If it stays the same, the walk has misjudged a frame, and after
// so many copies we follow `current_frame` instead.
constexpr int kMismatchesToDoubtWalk = 4;
constexpr int kMismatchesToDropWalk = 8;
constexpr int kMismatchesToDropWalkIfAttached = 20;

// Each further try is at a later instant, and soon in the work of another task.
constexpr int kMostGeneratorsMissed = 3;

constexpr std::size_t kFewFrames = 8;

// See `Site::callback_credit`.
constexpr int kCreditForRunning = 2;
constexpr int kMaxCredit = 32;

// Whether the frame has returned, has not started, or is what `RETURN_GENERATOR` left behind when it copied the frame
// into a generator.
bool is_entering_or_leaving(const ChainedFrame& frame) {
  const Action action = frame.site().action;
  return action == Action::Returns || (!frame.shown && action != Action::Shim);
}

}  // namespace

RunningWalk::Outcome DataStackWalk::advance(const Start& start) {
  if (mismatches_ >= (start.is_attached ? kMismatchesToDropWalkIfAttached : kMismatchesToDropWalk)) {
    if (start.current_frame == mismatched_frame_ && !chain_.has_changed()) return {.is_unsuited = true};
    mismatches_ = 0;
  }
  if (copies_ == 0) {
    // The walk stops at the first call whose frames the copy lacks. This has the next copy take all of them.
    std::vector<ChainedFrame> frames;
    std::ignore = chain_.descend(start.current_frame, frames);
  }
  if (is_current_frame_first_) read_generators_ahead(start.current_frame);
  const bool whole = walk(start);
  const bool agreed = whole && chain_.top_address() == start.current_frame;
  if (agreed || start.current_frame != mismatched_frame_ || has_moved_) mismatches_ = 0;
  if (!agreed) ++mismatches_;
  // A thread that was preempted halfway through a call or a return shows the same mismatch in every copy.
  if (start.is_attached && mismatches_ >= kMismatchesToDoubtWalk && is_between_frames(start.current_frame))
    mismatches_ = 1;
  mismatched_frame_ = start.current_frame;
  if (agreed || (whole && start.is_attached && mismatches_ < kMismatchesToDoubtWalk)) {
    if (generators_missed_ > 0) return {Quality::Unfinished, true};
    return {lacks_line_ ? Quality::LacksLine : Quality::Whole, true};
  }
  const bool has_frames = is_committed_ && chain_.stack() != kEmptyStack;
  const Outcome so_far{has_frames ? Quality::Unfinished : Quality::Lost,
                       has_frames && generators_missed_ >= kMostGeneratorsMissed};
  if (whole) reset();
  return so_far;
}

void DataStackWalk::reset() {
  is_committed_ = lacks_line_ = false;
  generators_missed_ = 0;
  pending_calls_.clear();
}

// Begins a copy in which the first `unchanged` frames are as before, and drops the other frames. If the walk has
// committed to those, it keeps them and returns false.
bool DataStackWalk::start_from(std::size_t unchanged) {
  pending_calls_.begin_copy();
  unchanged_ = unchanged;
  unchanged_lately_[copies_++ % unchanged_lately_.size()] = unchanged;
  has_moved_ = unchanged < chain_.size();
  if (is_committed_ && has_moved_) return false;
  chain_.truncate(unchanged);
  is_committed_ = true;
  return true;
}

// Extends the chain from the present copy. True once the chain is whole.
bool DataStackWalk::walk(const Start& start) {
  const Address current_frame = start.current_frame;
  frame_slot_ = start.frame_slot;
  if (!data_stack_.read(reader_.layout(), reader_.memory(), start.newest_chunk)) return false;
  if (!start_from(data_stack_.root() == root_ ? chain_.count_unchanged() : 0))
    return wants_generators_ && push_generators_over_moved_top();
  root_ = data_stack_.root();

  wants_generators_ = false;
  const bool reached_top = push_data_stack_frames(current_frame);
  while (reader_.layout().frame.stack_top && drop_unwound(current_frame)) {
  }
  drop_raised(current_frame);
  note_resumer();
  const bool pushed_generators = push_running_generators(current_frame);
  if (is_current_frame_first_ && chain_.top_address() == current_frame) return true;
  if (reached_top && push_resumed_generator()) return true;
  if ((chain_.top_address() == current_frame && !is_resuming_a_generator()) || (reached_top && pushed_generators))
    return true;
  drop_trailing_entries();
  wants_generators_ = reached_top && chain_.size() > 0;
  return false;
}

// Each cache line that we copy stalls the thread at its next write to that line, which distorts the ranges that are
// copied later. So the frames that we need most go first, and `current_frame`, which every call writes, goes last.
//
// But where C code resumes generators, as an event loop does, the data stack does not show whether one runs. There,
// `current_frame` must be of nearly the same instant.
Mirror::Order DataStackWalk::order(Address state, Address frame_slot) const {
  const ChainedFrame* below = chain_.last_in_data_stack();
  const Address top = below != nullptr ? below->address : 0;
  if (!resumer_before_.is_empty()) return {{inner_generator_, top}, frame_slot};
  if (copies_current_frame_first()) return {{state, frame_slot, top}};
  return {{is_committed_ && wants_generators_ && outer_generator_ != 0 ? outer_generator_ : top}, frame_slot};
}

void DataStackWalk::add_to_batch(Batch& batch) {
  is_current_frame_first_ = copies_current_frame_first();
  copied_first_ = resumer_before_.is_empty() ? 0 : inner_generator_;
  if (!resumer_before_.is_empty()) batch.add(resumer_before_);
}

// Whether `current_frame` was copied in the middle of a call or a yield, and so leads to no valid chain.
// A yield clears the generator's `previous` before it updates `current_frame`. And in 3.11 and 3.12, a new `_PyCFrame`
// is stored in `PyThreadState.cframe` before its `current_frame` is set, which until then holds whatever lay on the C
// stack.
bool DataStackWalk::is_between_frames(Address current_frame) const {
  if (data_stack_.contains(current_frame)) return false;
  const Read<ChainedFrame> frame = reader_.read(current_frame);
  if (frame && frame->owner == Owner::Generator) return frame->words.previous == 0;
  return static_cast<bool>(reader_.layout().thread.cframe);
}

// Adds the live frames of the data stack, in the order in which they lie there. False if it stopped before the last.
bool DataStackWalk::push_data_stack_frames(Address current_frame) {
  const ChainedFrame* below = chain_.last_in_data_stack();
  for (Address place = data_stack_.place_after(below ? below->end() : 0); place != 0;) {
    if (reader_.is_vacant(place, below)) break;
    // Words that are no valid frame lie above the top: they are left from a popped frame, or belong to one that is
    // being pushed.
    if (below != nullptr && below->address == current_frame && reader_.peek(place) == leftover_) break;
    const Read<ChainedFrame> frame = reader_.read(place);
    if (!frame) {
      leftover_ = reader_.peek(place).value_or(FrameWords{});
      return frame.error() == Fault::Malformed && place != current_frame;
    }
    if (!is_entering_or_leaving(*frame) || !is_finalizing(*frame)) {
      if (is_entering_or_leaving(*frame) && (place != current_frame || reader_.has_saved_stack_top(*frame))) break;
      const Link outcome = link_or_rebuild(place);
      if (outcome == Link::Refused || outcome == Link::Broken || chain_.size() > FrameChain::kMaxDepth) return false;
      below = &chain_.frames().back();
    }
    place = data_stack_.place_after(frame->end());
  }
  return true;
}

// Whether a `__del__` runs above this frame. A frame that has returned stays in the data stack while its variables are
// freed. A finalizer that this triggers lies above it, but is linked to the returned frame's caller.
bool DataStackWalk::is_finalizing(const ChainedFrame& returned) const {
  const Address place = data_stack_.place_after(returned.end());
  if (place == 0 || reader_.is_vacant(place, nullptr)) return false;
  const Address previous = get(reader_.memory(), place, reader_.layout().frame.previous).value_or(0);
  const auto is_entry = reader_.layout().frame.is_entry;
  if (is_entry) return previous == returned.words.previous && get(reader_.memory(), place, is_entry).value_or(0) != 0;
  return previous != 0 && !data_stack_.contains(previous);
}

// Drops the top frame if an exception has left it. Before 3.14 it looks alive while it is cleared, and until its caller
// runs again. But its `stacktop` is saved, which at such an instruction happens otherwise only under a tracer, and for
// a moment after each of its own calls. Under callers that have long stood still, that is the likelier cause.
void DataStackWalk::drop_raised(Address current_frame) {
  const std::vector<ChainedFrame>& frames = chain_.frames();
  if (frames.size() < 2 || !frames[frames.size() - 2].code || frames.size() - 1 <= fewest_unchanged()) return;
  const ChainedFrame& top = frames.back();
  if (top.owner == Owner::Thread && top.address != current_frame && top.site().action == Action::Other &&
      reader_.has_saved_stack_top(top))
    cut_to(frames.size() - 1);
}

// Drops the innermost frames that were entered from C, if an exception has unwound them. Before 3.14 such frames look
// alive, and are not even at a return instruction. The only sign is that each has a saved `stacktop`. But that is also
// true for a moment in each call and return. So the frames stay if the instruction under them is known to call back
// into Python, and `current_frame` does not point further down.
bool DataStackWalk::drop_unwound(Address current_frame) {
  const std::vector<ChainedFrame>& frames = chain_.frames();
  bool runs = false;
  std::size_t count = frames.size();
  for (; count > 0 && frames[count - 1].code; --count) {
    const ChainedFrame& frame = frames[count - 1];
    runs = runs || !reader_.has_saved_stack_top(frame) || frame.site().action == Action::Resumes;
    if (runs && count + kFewFrames < unchanged_) return false;  // So deep a call from C is no brief callback.
  }
  const ChainedFrame* caller = chain_.last_with_code(count);
  if (caller == nullptr || count == frames.size()) return false;

  std::int8_t& credit = caller->site().callback_credit;
  credit = static_cast<std::int8_t>(std::clamp(credit + (runs ? kCreditForRunning : -1), 0, kMaxCredit));
  const std::size_t current = chain_.count_through(current_frame);
  if (runs || (credit > 0 && (current == 0 || current >= count))) return false;
  cut_to(count);
  drop_trailing_entries();
  return true;
}

// Fills `passed_` with the frames from `address` down to the top of the chain. False if they lead elsewhere.
bool DataStackWalk::find_way_down(Address address) {
  const bool found = chain_.descend(address, passed_) == chain_.size();
  for (const ChainedFrame& frame : passed_) {
    if (frame.owner == Owner::Generator) generators_.remember(frame.address);
    if (frame.owner == Owner::C && found) entries_.remember(frame.address);
  }
  if (found) return true;

  // An entry frame lies on the C stack, which is copied later and is soon overwritten. So if the next frame of the data
  // stack points to an address where an entry frame was seen before, we assume an entry frame there, unless a generator
  // could lie in between.
  const ChainedFrame* top = chain_.last_with_code(chain_.size());
  const ChainedFrame* below = chain_.last_in_data_stack();
  if (top == nullptr || top->site().heap_calls > 0 || passed_.empty() || passed_[0].owner != Owner::Thread ||
      address != data_stack_.place_after(below ? below->end() : 0) || !entries_.holds(passed_[0].words.previous)) {
    return false;
  }
  passed_.resize(1);
  passed_.resize(2);
  passed_[1].address = passed_[0].words.previous;
  return true;
}

// Makes the frame at `address` the top, if each call on the way from the chain to it is accepted.
DataStackWalk::Link DataStackWalk::link(Address address) {
  drop_trailing_entries();
  if (!find_way_down(address)) return Link::Broken;
  const std::size_t first_added = chain_.size();
  const bool accepted = add_passed();
  for (std::size_t index = first_added; index < chain_.size(); ++index) {
    const ChainedFrame* caller = chain_.last_with_code(index);
    const ChainedFrame& frame = chain_.frames()[index];
    if (frame.owner == Owner::Generator && caller && caller->owner == Owner::Thread) outer_generator_ = frame.address;
  }
  return accepted ? Link::Made : Link::Refused;
}

// Adds `passed_` to the chain, from its outermost frame on. False if it stopped at a call that it cannot accept.
bool DataStackWalk::add_passed() {
  for (std::size_t left = passed_.size(); left > 0; --left) {
    ChainedFrame& callee = passed_[left - 1];
    if (const ChainedFrame* caller = chain_.last_with_code(chain_.size()); caller != nullptr && callee.code) {
      const bool through_c = caller != &chain_.frames().back();
      if (!accept({*caller, callee, through_c, is_still(*caller)})) {
        pending_calls_.note_all(std::span(passed_).first(left));
        drop_trailing_entries();
        return false;
      }
      note_call(reader_, *caller, callee, through_c ? std::optional(chain_.top_address()) : std::nullopt);
    }
    chain_.push(std::move(callee));
  }
  return true;
}

bool DataStackWalk::accept(const Call& call) {
  const CallCheck check = check_call(reader_, call);
  const bool is_real = check == CallCheck::Confirmed || pending_calls_.is_proven(call, check);
  if (!is_real || reader_.codes().may_be_newer_than_copy(*call.callee.code)) return false;
  if (!is_generator(call.callee)) return true;
  if (!has_resumer_stayed(call) || !may_be_on_line(reader_, call.caller, call.callee)) return false;
  return !has_shared_generator() || may_be_under(reader_, *chain_.last_in_data_stack(), call.caller, call.callee);
}

// Whether the frame has stayed at its instruction. A loop is often caught at the same instruction twice in a row, so
// two copies suffice only where that instruction is known to make such calls.
bool DataStackWalk::is_still(const ChainedFrame& top) const {
  const bool is_trusted = top.site().heap_calls >= Site::kCallsToTrust;
  return &top == chain_.last_with_code(is_trusted ? unchanged_ : std::min(fewest_unchanged(), unchanged_));
}

void DataStackWalk::cut_to(std::size_t count) {
  chain_.truncate(count);
  unchanged_ = std::min(unchanged_, count);
}

void DataStackWalk::drop_trailing_entries() {
  while (chain_.size() > 0 && !chain_.frames().back().code) cut_to(chain_.size() - 1);
}

}  // namespace pystack::python
