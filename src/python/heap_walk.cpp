#include "python/heap_walk.h"

namespace pystack::python {
namespace {

constexpr int kMaxReturnedFrames = 64;

constexpr std::size_t kMaxRememberedCalls = 1024;

std::uint64_t key_of(const ChainedFrame& caller) { return caller.address ^ std::uint64_t{caller.unit} << 48; }

}  // namespace

bool HeapWalk::advance(Address current_frame, Address /*newest_chunk*/) {
  if (!start_from(chain_.count_unchanged())) return continue_from_moved_top() && extend();
  if (chain_.top_address() == current_frame && known_callee() == 0) return true;

  const Address executing = skip_returned(current_frame);
  const bool linked = executing == 0 || chain_.count_through(executing) > 0 || link(executing);
  const bool settled = extend();
  // A frame that the copy lacked was read too late to say that it had returned at the instant of the others.
  return chain_.top_address() == current_frame || (linked && settled && !reader_.memory().missed());
}

// A callee that is wanted goes first. Of a whole stack, the top says the most.
Address HeapWalk::most_wanted() const { return has_pinned() && wanted_ != 0 ? wanted_ : chain_.top_address(); }

// Adds the known frames that execute on the top. False if the copy cannot tell whether there are more.
bool HeapWalk::extend() {
  for (Address callee = 0; (callee = known_callee()) != 0;) {
    if (!link(callee)) return false;
  }
  wanted_ = 0;
  if (chain_.size() == 0) return false;
  const ChainedFrame& top = chain_.frames().back();
  if (!top.site().called_heap_frame) return true;

  // That its last callee does not execute counts only if the two were copied together.
  const Address callee = last_callee_of(top);
  const auto [low, high] = std::minmax(callee, top.address);
  if (high - low < std::min(kPage, reader_.memory().rest_from(low).size())) return true;
  wanted_ = callee;
  reader_.look(callee);  // Has the next copy hold it.
  return false;
}

Address HeapWalk::last_callee_of(const ChainedFrame& caller) const {
  const auto callee = callees_.find(key_of(caller));
  return callee == callees_.end() ? 0 : callee->second;
}

// Frames that lie apart are never copied at one instant, so a brief call may not be caught together with its caller.
// But if the pinned top stands where it always calls one function, any run of that under it completes the stack.
bool HeapWalk::continue_from_moved_top() {
  const ChainedFrame& top = chain_.frames().back();
  const Address callee = known_callee();
  return callee != 0 && always_calls(top.site(), reader_.peek(callee)->executable) && reader_.is_same_call(top) &&
         link(callee);
}

// A frame that has returned still points to its caller. A generator that has yielded does not.
Address HeapWalk::skip_returned(Address frame) {
  for (int count = 0; frame != 0 && count < kMaxReturnedFrames; ++count) {
    const std::optional<FrameWords> words = reader_.look(frame);
    if (!words) break;
    if (reader_.is_executing(*words)) return frame;
    known_.remember(frame);
    frame = words->previous;
  }
  return 0;
}

bool HeapWalk::link(Address frame) {
  const Read<std::size_t> kept = chain_.descend(frame, passed_);
  for (auto next = passed_.rbegin(); next != passed_.rend(); ++next) known_.remember(next->address);
  if (!kept) return false;
  if (*kept == 0) {
    // Another root is another greenlet, whose frames all execute. A generator without a caller has yielded.
    const ChainedFrame& root = passed_.back();
    if (!reader_.is_executing(root.words) || reader_.generator_of(root) != 0) return false;
    cut_to(0);
  }
  if (*kept != chain_.size()) return false;
  const bool accepted = add_passed();
  // Only a thread that is seen to move needs to remember its calls.
  if (callees_.size() > kMaxRememberedCalls) callees_.clear();
  for (std::size_t index = *kept; index > 0 && index < chain_.size(); ++index) {
    callees_[key_of(chain_.frames()[index - 1])] = chain_.frames()[index].address;
  }
  return accepted;
}

Address HeapWalk::known_callee() {
  if (chain_.size() == 0) return 0;
  const auto executes_on_top = [&](Address frame) {
    const std::optional<FrameWords> words = reader_.peek(frame);
    return words && words->previous == chain_.top_address() && reader_.is_executing(*words);
  };
  if (const Address last = last_callee_of(chain_.frames().back()); executes_on_top(last)) return last;
  const auto callee = std::find_if(known_.begin(), known_.end(), executes_on_top);
  return callee == known_.end() ? 0 : *callee;
}

}  // namespace pystack::python
