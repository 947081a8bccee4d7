#include "python/stack/frame_chain.h"

#include <algorithm>

#include "base/cycle_guard.h"

namespace pystack::python {
namespace {

// How far `count_through` searches. A walk that joins the chain deeper down goes on to the root, which is slower but
// gives the same result.
constexpr std::size_t kInnermostFew = 32;

}  // namespace

const ChainedFrame* FrameChain::last_with_code(std::size_t count) const {
  while (count > 0 && !frames_[count - 1].code) --count;
  return count == 0 ? nullptr : &frames_[count - 1];
}

const ChainedFrame* FrameChain::last_in_data_stack() const {
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame) {
    if (frame->owner == Owner::Thread) return &*frame;
  }
  return nullptr;
}

Address FrameChain::outermost_entry() const {
  const auto first =
      std::find_if(frames_.begin(), frames_.end(), [](const ChainedFrame& frame) { return frame.code != nullptr; });
  return first == frames_.begin() ? 0 : first[-1].address;
}

std::size_t FrameChain::count_through(Address address) const {
  for (std::size_t count = size(); count > 0 && size() - count < kInnermostFew; --count) {
    if (frames_[count - 1].address == address) return count;
  }
  return 0;
}

std::size_t FrameChain::count_unchanged() const { return marker_ != nullptr ? 0 : reader_.count_unchanged(frames_); }

bool FrameChain::has_changed() const {
  return last_with_code(reader_.count_unchanged(frames_)) != last_with_code(size());
}

void FrameChain::truncate(std::size_t count) {
  frames_.resize(count);
  if (count > 0) return;
  marker_ = nullptr;
  base_ = kEmptyStack;
}

void FrameChain::push(ChainedFrame frame) {
  frame.stack = frame.shown ? stacks_.push(stack(), reader_.codes().frame_at(*frame.code, frame.unit)) : stack();
  frames_.push_back(std::move(frame));
}

Read<std::size_t> FrameChain::descend(Address address, std::vector<ChainedFrame>& passed) const {
  passed.clear();
  for (CycleGuard guard; address != 0;) {
    if (const std::size_t count = count_through(address); count > 0) return count;
    if (guard.has_looped(address)) return fail(Fault::Malformed);
    if (passed.size() >= kMaxDepth) return fail(Fault::TooLarge);
    TRY_SET(ChainedFrame frame, reader_.read(address));
    address = frame.words.previous;
    const bool lacks_entry = frame.called_from_c;
    passed.push_back(std::move(frame));
    if (lacks_entry) passed.emplace_back();
  }
  // From 3.11 on, the root of every chain was entered from C. A root that was not is a frame without its caller, such
  // as that of a generator that has yielded.
  if (!passed.empty() && passed.back().code && passed.back().owner != Owner::Heap) return fail(Fault::Malformed);
  return 0;
}

void FrameChain::push_passed() {
  for (auto frame = passed_.rbegin(); frame != passed_.rend(); ++frame) push(std::move(*frame));
  passed_.clear();
  if (passed_.capacity() > kInnermostFew) passed_.shrink_to_fit();  // There may be thousands of threads.
}

bool FrameChain::follow_if_whole(Address address) {
  truncate(count_unchanged());
  const Read<std::size_t> kept = descend(address, passed_);
  if (!kept) return false;
  truncate(*kept);
  push_passed();
  return true;
}

Read<void> FrameChain::follow(Address address) {
  truncate(count_unchanged());
  const Read<std::size_t> kept = descend(address, passed_);
  truncate(kept.value_or(0));
  if (!kept) {
    marker_ = kept.error() == Fault::TooLarge ? "<cut: over a limit>" : "<unreadable frames>";
    base_ = stacks_.push(kEmptyStack, stacks_.intern_label(FrameKind::Marker, marker_));
  }
  push_passed();
  TRY(kept);
  return {};
}

}  // namespace pystack::python
