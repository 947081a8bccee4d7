#include "python/runtime/thread.h"

#include <algorithm>
#include <span>
#include <utility>

#include "python/stack/data_stack_walk.h"
#include "python/stack/heap_walk.h"

namespace pystack::python {
namespace {

// `_Py_THREAD_ATTACHED` and `_Py_THREAD_SUSPENDED`, two values of `PyThreadState.state`.
constexpr std::int32_t kAttached = 1;
constexpr std::int32_t kSuspended = 2;

// To 3.10 each frame is a range of its own, and the walk reads those that move by itself.
constexpr std::uint64_t kCopiesOfUnusedRange = 32;
constexpr std::uint64_t kCopiesOfUnusedHeapFrame = 4;

std::unique_ptr<RunningWalk> make_walk(const FrameReader& reader, FrameChain& chain) {
  if (reader.layout().has_data_stack()) return std::make_unique<DataStackWalk>(reader, chain);
  return std::make_unique<HeapWalk>(reader, chain);
}

// How much of a `PyThreadState` holds the members that we use.
std::size_t state_size(const Layout& all) {
  const auto& layout = all.thread;
  return std::max({layout.previous.end(), layout.next.end(), layout.interpreter.end(), layout.cframe.end(),
                   layout.frame.end(), layout.chunk.end(), layout.id.end(), layout.ident.end(), layout.native_id.end(),
                   layout.state.end(), layout.context_version.end()});
}

}  // namespace

Thread::Thread(Address address, const Objects& objects, CodeCache& codes, StackTable& stacks)
    : address_(address),
      state_size_(state_size(objects.layout())),
      stacks_(stacks),
      memory_(objects.memory(), objects.layout().has_data_stack() ? kCopiesOfUnusedRange : kCopiesOfUnusedHeapFrame),
      reader_(objects.layout(), memory_, codes),
      chain_(reader_, stacks),
      walk_(make_walk(reader_, chain_)) {}

bool Thread::read_state() {
  const auto& layout = reader_.layout().thread;
  const std::byte* bytes = state_size_ <= kPage ? memory_.view(address_, state_size_) : nullptr;
  if (bytes == nullptr) return false;
  const auto member = [&](auto field) { return load(bytes, field); };
  const Address frame_slot = (layout.cframe ? member(layout.cframe) : address_) + layout.frame.offset;
  ThreadState state{member(layout.previous),
                    member(layout.next),
                    member(layout.interpreter),
                    frame_slot,
                    member(layout.frame),
                    member(layout.chunk),
                    member(layout.id),
                    reader_.layout().as_long(member(layout.ident)),
                    static_cast<Pid>(reader_.layout().as_long(member(layout.native_id))),
                    member(layout.state) == kAttached,
                    member(layout.state) == kSuspended,
                    member(layout.context_version)};
  if (layout.cframe) state.frame = get_word(memory_, frame_slot).value_or(0);
  // After a fork, the child's thread state holds the parent's ids until `PyOS_AfterFork_Child` has run, and looks like
  // that of a thread which stayed behind in the parent. So a thread without a `tid_` is looked up again.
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

void Thread::add_to_batch(Batch& batch) {
  ++copies_;
  memory_.set_order(walk_->order(address_, state_.frame_slot));
  walk_->add_to_batch(batch);
  batch.add(memory_);
}

bool Thread::advance(bool still, bool holds_gil) {
  const bool attached = state_.attached || holds_gil;
  // A thread that is paused in the middle of a yield has no whole chain from `current_frame`, and needs the walk.
  const bool is_followed = still && attached && chain_.follow_if_whole(state_.frame);
  if (!still || (attached && !is_followed)) return advance_running(attached);
  walk_->note_still();
  return advance_still(is_followed);
}

bool Thread::advance_still(bool is_followed) {
  const bool was_broken = quality_ == Quality::Broken;
  const bool whole = is_followed || chain_.follow(state_.frame).has_value();
  quality_ = whole ? Quality::Whole : Quality::Broken;
  walk_->reset();
  // Bytes that the Mirror lacked were read after the copy, when the thread may have woken. The next copy has them.
  return whole ? !memory_.missed() : was_broken;
}

bool Thread::advance_running(bool attached) {
  const bool is_first_walk = chain_.size() == 0;
  const RunningWalk::Outcome outcome = walk_->advance({state_.frame_slot, state_.frame, state_.chunk, attached});
  if (outcome.is_unsuited) return advance_still(false);
  if (is_first_walk && chain_.size() > 0 && memory_.missed()) {
    // This walk read many pages and code objects one by one, while the thread ran on. Its only use is that the Mirror
    // now knows what to copy.
    walk_->reset();
    quality_ = Quality::Lost;
    return false;
  }
  quality_ = outcome.quality;
  return outcome.is_final;
}

void Thread::finish() {
  walk_->reset();
  unmarked_stack_ = quality_ == Quality::Lost ? kEmptyStack : chain_.stack();
  collector_depth_.reset();
  apply_markers();
}

void Thread::mark_ended() {
  walk_->reset();
  chain_.truncate(0);
  quality_ = Quality::Whole;
  unmarked_stack_ = kEmptyStack;
  collector_depth_.reset();
  apply_markers();
}

void Thread::set_collector_depth(std::optional<std::size_t> depth) {
  if (std::exchange(collector_depth_, depth) != depth) apply_markers();
}

void Thread::set_shutting_down(bool is_shutting_down) {
  if (std::exchange(is_shutting_down_, is_shutting_down) != is_shutting_down) apply_markers();
}

StackId Thread::push_marker(StackId stack, const char* marker) const {
  return stacks_.push(stack, stacks_.intern_label(FrameKind::Marker, marker));
}

void Thread::apply_markers() {
  stack_ = unmarked_stack_;
  if (quality_ == Quality::Lost || (!is_shutting_down_ && !is_collecting())) return;
  stack_ = kEmptyStack;
  bool is_above_marker = false;  // Under the first marker, each frame has its interned stack already.
  visit_stack(
      [&](const ChainedFrame& frame) {
        if (frame.shown) stack_ = is_above_marker ? stacks_.push(stack_, stacks_.innermost(frame.stack)) : frame.stack;
      },
      [&](const char* marker) {
        stack_ = push_marker(stack_, marker);
        is_above_marker = true;
      });
}

StackId Thread::mark_collector_in(StackId stack) const {
  if (!collector_depth_) return stack;
  const std::span<const ChainedFrame> callees = std::span(chain_.frames()).subspan(*collector_depth_);
  StackId marked = stack;
  for (const ChainedFrame& frame : callees) {
    if (!frame.shown) continue;
    if (marked == kEmptyStack) return stack;
    marked = stacks_.caller(marked);
  }
  if (marked == kEmptyStack) return stack;  // The task itself runs within a finalizer.
  marked = push_marker(marked, kCollectorMarker);
  for (const ChainedFrame& frame : callees) {
    if (frame.shown) marked = stacks_.push(marked, stacks_.innermost(frame.stack));
  }
  return marked;
}

}  // namespace pystack::python
