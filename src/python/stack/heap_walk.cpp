#include "python/stack/heap_walk.h"

namespace pystack::python {
namespace {

constexpr int kMaxReturnedFrames = 64;
constexpr std::size_t kMaxKnownFrames = 64;

}  // namespace

bool HeapWalk::advance(Address current_frame, Address /*newest_chunk*/) {
  if (!start_from(chain_.count_unchanged())) return continue_from_moved_top() && extend();
  if (chain_.top_address() == current_frame && executing_callee() == 0) return true;

  const Address executing = skip_returned(current_frame);
  const bool linked = executing == 0 || chain_.count_through(executing) > 0 || link(executing);
  const bool settled = extend();
  // A frame that the copy lacked was read too late to say that it had returned at the instant of the others.
  return (chain_.top_address() == current_frame && !wanted_) || (linked && settled && !reader_.memory().missed());
}

// A callee that is wanted goes first. Of a whole stack, the top says the most.
Address HeapWalk::most_wanted() const { return has_pinned() && wanted_ ? wanted_->frame : chain_.top_address(); }

void HeapWalk::remember(const ChainedFrame& frame) {
  auto known =
      std::find_if(known_.begin(), known_.end(), [&](const Known& next) { return next.frame == frame.address; });
  if (known == known_.end()) {
    known_.resize(std::min(known_.size() + 1, kMaxKnownFrames));
    known = known_.begin() + static_cast<std::ptrdiff_t>(remembered_++ % kMaxKnownFrames);
  }
  *known = {frame.address, frame.words.previous, frame.code, reader_.generator_of(frame)};
}

// A frame that has returned still points to its caller. A generator that has yielded does not.
Address HeapWalk::skip_returned(Address frame) {
  for (int count = 0; frame != 0 && count < kMaxReturnedFrames; ++count) {
    const Read<ChainedFrame> found = reader_.read(frame);
    if (!found) break;
    if (reader_.is_executing(found->words)) return frame;
    if (found->words.previous != 0) remember(*found);
    frame = found->words.previous;
  }
  return 0;
}

bool HeapWalk::link(Address frame) {
  const Read<std::size_t> kept = chain_.descend(frame, passed_);
  for (auto next = passed_.rbegin(); next != passed_.rend(); ++next) remember(*next);
  if (!kept) return false;
  if (*kept == 0) {
    // Another root is another greenlet, whose frames all execute. A generator without a caller has yielded.
    const ChainedFrame& root = passed_.back();
    if (!reader_.is_executing(root.words) || reader_.generator_of(root) != 0) return false;
    cut_to(0);
  }
  return *kept == chain_.size() && add_passed();
}

Address HeapWalk::executing_callee() const {
  const auto callee = std::find_if(known_.begin(), known_.end(), [&](const Known& known) {
    const std::optional<FrameWords> words = reader_.peek(known.frame);
    return words && words->previous == chain_.top_address() && reader_.is_executing(*words);
  });
  return callee == known_.end() || chain_.size() == 0 ? 0 : callee->frame;
}

// Adds the known frames that execute on the top. False if the copy cannot tell whether there are more.
bool HeapWalk::extend() {
  wanted_.reset();
  bool linked = true;
  for (Address callee = 0; linked && (callee = executing_callee()) != 0;) linked = link(callee);
  if (chain_.size() == 0) return false;

  const ChainedFrame& top = chain_.frames().back();
  const auto callee = std::find_if(known_.begin(), known_.end(), [&](const Known& known) {
    if (known.generator == 0) return holds_function(reader_, top, *known.code, known.caller == top.address);
    return loops_over(reader_, top, *known.code, known.generator);
  });
  if (callee == known_.end()) return linked && top.site().heap_calls == 0;

  // That the callee does not execute counts only if the two were copied together.
  const auto [low, high] = std::minmax(callee->frame, top.address);
  if (high - low < std::min(kPage, reader_.memory().rest_from(low).size())) return linked;
  wanted_ = *callee;
  reader_.memory().view(callee->frame, reader_.layout().frame.header_size);  // Has the next copy hold it.
  return false;
}

// Frames that lie apart are never copied at one instant, so a brief call may not be caught together with its caller.
// But the pinned top has shown what it was calling, and any run of that under it completes the stack.
bool HeapWalk::continue_from_moved_top() {
  if (!wanted_ || executing_callee() == 0 || !reader_.is_same_call(chain_.frames().back())) return false;
  Read<ChainedFrame> callee = reader_.read(executing_callee());
  if (!callee || callee->code != wanted_->code) return false;
  chain_.push(std::move(*callee));
  return true;
}

}  // namespace pystack::python
