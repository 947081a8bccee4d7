#include "python/frame_chain.h"

#include <bit>

namespace pystack::python {
namespace {

// A walk that misses the chain here goes on to the root, which is slower and as right.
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
  frame.stack = frame.is_shown() ? stacks_.push(stack(), reader_.codes().frame_at(*frame.code, frame.unit)) : stack();
  frames_.push_back(std::move(frame));
}

Read<std::size_t> FrameChain::descend(Address address, std::vector<ChainedFrame>& passed) const {
  passed.clear();
  Address milestone = 0;  // Moves up at each power of two, so that a cycle soon leads back to it.
  while (address != 0) {
    if (const std::size_t count = count_through(address); count > 0) return count;
    if (address == milestone) return fail(Fault::Malformed);
    if (passed.size() == kMaxDepth) return fail(Fault::TooLarge);
    if (std::has_single_bit(passed.size())) milestone = address;
    TRY_SET(ChainedFrame frame, reader_.read(address));
    address = frame.words.previous;
    passed.push_back(std::move(frame));
  }
  // Every chain begins with an entry from C. A generator without a caller has yielded.
  if (!passed.empty() && passed.back().owner != Owner::C) return fail(Fault::Malformed);
  return 0;
}

Read<void> FrameChain::follow(Address address) {
  truncate(count_unchanged());
  std::vector<ChainedFrame> passed;
  const Read<std::size_t> kept = descend(address, passed);
  truncate(kept.value_or(0));
  if (!kept) {
    marker_ = kept.error() == Fault::TooLarge ? "<cut: over a limit>" : "<unreadable frames>";
    base_ = stacks_.push(kEmptyStack, stacks_.intern_label(FrameKind::Marker, marker_));
  }
  for (auto frame = passed.rbegin(); frame != passed.rend(); ++frame) push(std::move(*frame));
  TRY(kept);
  return {};
}

}  // namespace pystack::python
