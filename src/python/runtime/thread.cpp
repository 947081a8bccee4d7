#include "python/runtime/thread.h"

#include <algorithm>

#include "python/stack/data_stack_walk.h"
#include "python/stack/heap_walk.h"

namespace pystack::python {
namespace {

constexpr std::int32_t kAttached = 1;

// A stale frame pointer differs from copy to copy. One that insists is right, and the walk has misjudged a frame.
constexpr int kDisputesToDoubt = 4;
constexpr int kDisputesToYield = 8;
constexpr int kDisputesToYieldIfAttached = 20;

std::unique_ptr<RunningWalk> make_walk(const FrameReader& reader, FrameChain& chain) {
  if (reader.layout().has_data_stack()) return std::make_unique<DataStackWalk>(reader, chain);
  return std::make_unique<HeapWalk>(reader, chain);
}

}  // namespace

Thread::Thread(Address address, const Objects& objects, CodeCache& codes, StackTable& stacks)
    : address_(address),
      stacks_(stacks),
      memory_(objects.memory()),
      reader_(objects.layout(), memory_, codes),
      chain_(reader_, stacks),
      walk_(make_walk(reader_, chain_)) {}

bool Thread::read_state() {
  const auto& layout = reader_.layout().thread;
  bool readable = true;
  const auto member = [&](auto field) {
    const auto value = get(memory_, address_, field);
    readable = readable && value.has_value();
    return value.value_or(0);
  };
  const Address frame_slot = (layout.cframe ? member(layout.cframe) : address_) + layout.frame.offset;
  const ThreadState state{member(layout.previous),
                          member(layout.next),
                          member(layout.interpreter),
                          frame_slot,
                          get_word(memory_, frame_slot).value_or(0),
                          member(layout.chunk),
                          member(layout.id),
                          reader_.layout().as_long(member(layout.ident)),
                          static_cast<Pid>(reader_.layout().as_long(member(layout.native_id))),
                          member(layout.state) == kAttached,
                          member(layout.context_version)};
  if (!readable) return false;
  // A child of fork has its parent's id until it first runs, and so passes for a thread that stayed behind.
  if (state.ident != state_.ident || state.native_id != state_.native_id || (!tid_ && state.ident != 0)) {
    Target& target = memory_.pages().target();
    tid_ = target.thread_id(state.native_id, state.ident);
    // Before 3.11 the id comes from the thread library, which erases it when the thread ends.
    if (tid_ == 0 && state.id == 1 && target.has_ended(target.main_thread())) tid_ = target.main_thread();
    idle_tracker_ = {};
  }
  state_ = state;
  return true;
}

bool Thread::advance(bool still, bool holds_gil) {
  const bool attached = state_.attached || holds_gil;
  const bool yields = disputes_ >= (attached ? kDisputesToYieldIfAttached : kDisputesToYield);
  if (yields && (state_.frame != disputed_frame_ || chain_.has_changed())) disputes_ = 0;
  // A thread that is paused in the middle of a yield has no whole chain from its frame pointer.
  const bool is_followed = still && attached && chain_.follow_if_whole(state_.frame);
  const bool trusted = still && (!attached || is_followed);
  if (trusted) disputes_ = 0;
  const bool done = trusted || (yields && disputes_ > 0) ? advance_still(is_followed) : advance_running(attached);
  if (!done) order_next_copy();
  return done;
}

// Each cache line that we copy stalls the thread at its next write there, so what is copied later shows it mostly in
// such stalls. Hence the frames that we need go first, and the thread state, which every call writes, last.
void Thread::order_next_copy() { memory_.set_order(walk_->most_wanted(), state_.frame_slot); }

bool Thread::advance_still(bool is_followed) {
  const bool was_broken = quality_ == Quality::Broken;
  const bool whole = is_followed || chain_.follow(state_.frame).has_value();
  quality_ = whole ? Quality::Whole : Quality::Broken;
  walk_->reset();
  // What was read through is from after the copy, when the thread may have woken. The next copy will hold it all.
  return whole ? !memory_.missed() : was_broken;
}

bool Thread::advance_running(bool attached) {
  const bool is_first_walk = chain_.size() == 0;
  const bool whole = walk_->advance(state_.frame, state_.chunk);
  if (is_first_walk && chain_.size() > 0 && memory_.missed()) {
    // It read page after page and code after code, for far longer than a copy takes. It only serves to plan the next.
    walk_->reset();
    quality_ = Quality::Lost;
    return false;
  }
  const bool agreed = whole && chain_.top_address() == state_.frame;
  if (agreed || state_.frame != disputed_frame_ || walk_->moved()) disputes_ = 0;
  if (!agreed) ++disputes_;
  // A thread that has lost its CPU insists on anything.
  if (attached && disputes_ >= kDisputesToDoubt && walk_->is_between_frames(state_.frame)) disputes_ = 1;
  disputed_frame_ = state_.frame;
  if (agreed || (whole && attached && disputes_ < kDisputesToDoubt)) {
    quality_ = Quality::Whole;
    return true;
  }
  quality_ = walk_->has_pinned() && chain_.stack() != kEmptyStack ? Quality::Unfinished : Quality::Lost;
  if (whole) walk_->reset();
  return false;
}

void Thread::finish(Address collecting_frame) {
  walk_->reset();
  order_next_copy();
  stack_ = quality_ == Quality::Lost ? kEmptyStack : chain_.stack();
  collecting_frame_ = 0;
  if (collecting_frame == 0 || quality_ == Quality::Lost) return;

  const std::vector<ChainedFrame>& frames = chain_.frames();
  auto frame = std::find_if(frames.begin(), frames.end(),
                            [&](const ChainedFrame& next) { return next.address == collecting_frame; });
  if (frame == frames.end()) return;
  collecting_frame_ = collecting_frame;
  stack_ = stacks_.push(frame->stack, stacks_.intern_label(FrameKind::Marker, kCollectorMarker));
  while (++frame != frames.end()) {
    if (frame->shown) stack_ = stacks_.push(stack_, stacks_.innermost(frame->stack));
  }
}

void Thread::mark_ended() {
  walk_->reset();
  chain_.truncate(0);
  quality_ = Quality::Whole;
  stack_ = kEmptyStack;
}

}  // namespace pystack::python
