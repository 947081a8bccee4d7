#include "python/stack/heap_walk.h"

namespace pystack::python {
namespace {

constexpr int kMaxReturnedFrames = 64;
constexpr std::size_t kMaxRecentFrames = 64;

}  // namespace

bool HeapWalk::advance(Address current_frame, Address /*newest_chunk*/) {
  if (!start_from(chain_.count_unchanged())) return continue_from_moved_top() && extend();
  if (chain_.top_address() == current_frame && executing_callee() == 0) return true;

  const Address executing = skip_returned(current_frame);
  const bool linked = executing == 0 || chain_.count_through(executing) > 0 || link(executing);
  const bool settled = extend();
  // A frame that was not in the copy was read later, so it does not tell whether it had returned at the instant of the
  // copy.
  return (chain_.top_address() == current_frame && !wanted_) || (linked && settled && !reader_.memory().missed());
}

// The missing callee if there is one, and otherwise the top frame, which changes soonest.
Address HeapWalk::most_wanted() const { return has_committed() && wanted_ ? wanted_->frame : chain_.top_address(); }

void HeapWalk::remember(const ChainedFrame& frame) {
  auto recent = std::find_if(recent_.begin(), recent_.end(),
                             [&](const RecentFrame& next) { return next.frame == frame.address; });
  if (recent == recent_.end()) {
    recent_.resize(std::min(recent_.size() + 1, kMaxRecentFrames));
    recent = recent_.begin() + static_cast<std::ptrdiff_t>(remembered_++ % kMaxRecentFrames);
  }
  *recent = {frame.address, frame.words.previous, frame.code, reader_.generator_of(frame)};
}

// The first executing frame along `f_back`, or null. A frame that has returned keeps its `f_back`, but the frame of a
// generator that has yielded does not.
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
    // A different root means a switch of greenlets, unless it is a frame that has ended or a generator that is
    // yielding.
    const ChainedFrame& root = passed_.back();
    if (!reader_.is_executing(root.words) || reader_.generator_of(root) != 0) return false;
    cut_to(0);
  }
  return *kept == chain_.size() && add_passed();
}

Address HeapWalk::executing_callee() const {
  const auto callee = std::find_if(recent_.begin(), recent_.end(), [&](const RecentFrame& recent) {
    const std::optional<FrameWords> words = reader_.peek(recent.frame);
    return words && words->previous == chain_.top_address() && reader_.is_executing(*words);
  });
  return callee == recent_.end() || chain_.size() == 0 ? 0 : callee->frame;
}

// Adds the recent frames that execute on top of the chain. False if the copy cannot tell whether there are more.
bool HeapWalk::extend() {
  wanted_.reset();
  bool linked = true;
  for (Address callee = 0; linked && (callee = executing_callee()) != 0;) linked = link(callee);
  if (chain_.size() == 0) return false;

  const ChainedFrame& top = chain_.frames().back();
  const auto callee = std::find_if(recent_.begin(), recent_.end(), [&](const RecentFrame& recent) {
    if (recent.generator == 0) return holds_function(reader_, top, *recent.code, recent.caller == top.address);
    return loops_over(reader_, top, *recent.code, recent.generator);
  });
  if (callee == recent_.end()) return linked && top.site().heap_calls == 0;

  // The top frame is at a call of a callee that does not execute. That is believable only if both were copied together,
  // in one range.
  const auto [low, high] = std::minmax(callee->frame, top.address);
  if (high - low < std::min(kPage, reader_.memory().rest_from(low).size())) return linked;
  wanted_ = *callee;
  reader_.memory().view(callee->frame, reader_.layout().frame.header_size);  // Adds it to the next copy.
  return false;
}

// Frames that lie apart are never copied at one instant, so a brief call may never be caught together with its caller.
// But the committed top frame showed which function it was calling, and any later run of that function under it
// completes the stack.
bool HeapWalk::continue_from_moved_top() {
  if (!wanted_ || executing_callee() == 0 || !reader_.is_same_call(chain_.frames().back())) return false;
  Read<ChainedFrame> callee = reader_.read(executing_callee());
  if (!callee || callee->code != wanted_->code) return false;
  chain_.push(std::move(*callee));
  return true;
}

}  // namespace pystack::python
