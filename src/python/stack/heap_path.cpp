#include "python/stack/heap_path.h"

#include <algorithm>
#include <array>

#include "base/cycle_guard.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxHeaderSize = 256;  // Twice that of any version.
constexpr int kMaxFreedFrames = 16;
constexpr int kFreedFramesReadAhead = 6;

}  // namespace

HeapFrame HeapPath::read(Address address, Mirror& copy) const {
  const Layout& layout = reader_->layout();
  HeapFrame found;
  // To read a whole page would stall the thread in each of the frames on it.
  std::array<std::byte, kMaxHeaderSize> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const std::size_t size = std::min<std::size_t>(layout.frame.header_size, bytes.size());
  const bool is_copied = copy.peek(address, size) != nullptr;
  if (!is_copied && !copy.pages().target().read_into(address, std::span(bytes).first(size))) return found;
  if (!is_copied) copy.plan(address, size);
  const std::byte* header = is_copied ? copy.view(address, size) : bytes.data();
  found.frame.address = address;
  found.frame.words = reader_->words_in(header);
  found.frame.owner = Owner::Heap;
  found.frame.shown = true;
  found.operands = load(header, layout.frame.value_stack);
  found.generator = load(header, layout.frame.generator);
  found.is_executing = found.frame.words.stack == layout.frame.executing;
  const std::uint64_t references = load(header, layout.object.references);
  found.is_freed = references == 0;
  found.has_callee = references > 1;
  return found;
}

bool HeapPath::find_code(HeapFrame& frame) const {
  if (frame.frame.code) return true;
  Read<CodeCache::Pointer> code = reader_->codes().find(frame.frame.words.executable);
  if (!code) return false;
  const auto step = static_cast<std::int32_t>(frame.frame.words.instruction);
  const Read<std::uint32_t> unit = reader_->codes().unit_of_step(**code, step);
  // A frame from the free list gets its `f_code` before its `f_lasti`.
  frame.frame.unit = unit.value_or((*code)->unknown_unit());
  frame.frame.code = std::move(*code);
  return unit || !frame.is_executing;
}

// Whether a frame without an `f_back` is the first of its thread. One that has had a caller before may be a header that
// was copied across a yield or a return, but hardly twice.
bool HeapPath::is_root(const HeapFrame& frame, Mirror& copy) const {
  if (frame.is_executing && frame.history().caller_frame == 0) return true;
  if (!frame.is_executing && !(frames_.size() > 1 && frame.has_callee && passes_on_throw(frame.frame))) return false;
  Mirror nothing(copy.pages());
  const HeapFrame now = read(frame.frame.address, nothing);
  const FrameWords& words = now.frame.words;
  return words.previous == 0 && words.executable == frame.frame.words.executable &&
         words.stack == frame.frame.words.stack && (frame.is_executing || now.has_callee);
}

// Whether the last frames so far may be CPython's free list, which can be 200 frames long.
bool HeapPath::is_on_free_list(int freed_in_a_row) {
  if (freed_in_a_row <= 2) return false;
  const std::size_t callee = frames_.size() - 2;
  return freed_in_a_row > kMaxFreedFrames || !find_code(frames_[callee]) || !find_code(frames_.back()) ||
         !is_link_trusted(callee);
}

// How many frames of the chain lie under this one, if it is still the same call as there.
std::optional<std::size_t> HeapPath::place_in(const FrameChain& chain, const HeapFrame& frame) {
  const std::size_t count = frame.is_executing ? chain.count_through(frame.frame.address) : 0;
  if (count == 0) return std::nullopt;
  const FrameWords& known = chain.frames()[count - 1].words;
  const FrameWords& words = frame.frame.words;
  if (known.executable != words.executable || known.previous != words.previous) return std::nullopt;
  return count - 1;
}

void HeapPath::read_ahead(Address top, Mirror& copy, const FrameChain& chain, std::size_t stable_frames) {
  ahead_.clear();
  int freed_in_a_row = 0;
  for (Address address = top;
       address != 0 && ahead_.size() < kMaxDoubtedFrames && freed_in_a_row < kFreedFramesReadAhead;) {
    const HeapFrame& frame = ahead_.emplace_back(read(address, copy));
    if (const std::size_t count = chain.count_through(address); count > 0 && count <= stable_frames) return;
    freed_in_a_row = frame.is_freed ? freed_in_a_row + 1 : 0;
    address = frame.frame.words.previous;
  }
}

// Code objects are left for later where they are not needed, since reading one takes long enough for frames to end.
bool HeapPath::follow_links(Address top, Mirror& copy, const FrameChain& chain) {
  CycleGuard guard;
  int freed_in_a_row = 0;
  for (Address address = top; frames_.size() < FrameChain::kMaxDepth && !guard.has_looped(address);) {
    const std::size_t index = frames_.size();
    const bool is_read_ahead = index < ahead_.size() && ahead_[index].frame.address == address;
    HeapFrame& frame = frames_.emplace_back(is_read_ahead ? ahead_[index] : read(address, copy));
    if (frame.frame.address == 0) return false;
    const std::optional<std::size_t> place = place_in(chain, frame);
    outer_frames_ = place.value_or(0);
    if (place) return true;
    freed_in_a_row = frame.is_freed ? freed_in_a_row + 1 : 0;
    if (is_on_free_list(freed_in_a_row)) return false;
    address = frame.frame.words.previous;
    if (address != 0) continue;
    if (!find_code(frame)) return false;
    if (is_root(frame, copy)) {
      frame.is_executing = true;
      return true;
    }

    // A generator loses its `f_back` when it yields.
    if (!frame.code().is_resumable || frame.history().callers.only() <= CallerHistory::kThrower) return false;
    address = frame.history().caller_frame;
    frame.is_caller_assumed = true;
  }
  return false;
}

// Whether the frame at `index` was called by the next one.
bool HeapPath::is_link_trusted(std::size_t index) const {
  const HeapFrame& callee = frames_[index];
  const HeapFrame& caller = frames_[index + 1];
  if (callee.is_caller_assumed) {
    return caller.code().address == callee.history().callers.only() &&
           (caller.is_executing || caller.code().is_resumable);
  }
  // The free list is linked through `f_back`. And a frame that was taken from it again may have another code.
  const bool may_be_reused = (callee.is_freed && callee.history().has_several_frames) ||
                             (caller.history().has_several_frames && !(callee.is_executing && caller.is_calling()));
  return !may_be_reused || sites(index + 1).is_known();
}

bool HeapPath::trace(Address top, Mirror& copy, const FrameChain& chain) {
  frames_.clear();
  const bool has_root = follow_links(top, copy, chain);
  ahead_.clear();
  if (!has_root) return false;
  for (HeapFrame& frame : frames_) {
    if (!find_code(frame)) return false;
    CallHistory& history = frame.history();
    if (history.frame != 0 && history.frame != frame.frame.address) history.has_several_frames = true;
    history.frame = frame.frame.address;
  }
  for (std::size_t index = 0; index + 1 < frames_.size(); ++index) {
    if (!is_link_trusted(index)) return false;
  }
  return true;
}

Address HeapPath::caller_code(std::size_t index) const {
  if (index + 1 < frames_.size()) return frames_[index + 1].code().address;
  return index > 0 && passes_on_throw(frames_[index].frame) ? CallerHistory::kThrower : 0;
}

bool HeapPath::needs_bracket(std::size_t index) const {
  const CallSites& sites = this->sites(index);
  const bool caller_varies = caller_code(index) != 0 && frames_[index].history().callers.varies();
  return (caller_varies && sites.context.only() == 0) || sites.has_several_lines();
}

bool HeapPath::is_caller_sure(std::size_t index) const {
  const HeapFrame& frame = frames_[index];
  if (frame.is_caller_assumed) return false;
  if (caller_code(index) == 0 || !frame.history().callers.varies()) return true;
  if (index == 0) return frame.is_executing;
  if (const Address only = sites(index).context.only()) return only == caller_code(index);
  if (!(frame.is_bracketed || frame.is_proven) || !frames_[0].is_executing) return false;
  for (; index > 0; --index) {
    if (!frame.is_bracketed && frames_[index].has_moved) return false;
    if (!frames_[index].is_calling() || (!frames_[index].shows_call && sites(index).is_known())) return false;
  }
  return true;
}

bool HeapPath::are_callers_sure() const {
  for (std::size_t index = 0; index < std::min(frames_.size(), kMaxDoubtedFrames); ++index) {
    if (!is_caller_sure(index)) return false;
  }
  return true;
}

std::optional<std::uint32_t> HeapPath::unit_of(std::size_t index) const {
  const HeapFrame& frame = frames_[index];
  if (index == 0) return frame.unit_as_top();
  const CallSites& sites = this->sites(index);
  const bool is_tied =
      !sites.has_several_lines() || frame.is_bracketed || frame.repeats > 0 || (index == 1 && !frames_[0].is_executing);
  if (frame.is_calling() && is_tied && sites.includes(frame.code(), frame.frame.unit)) return frame.frame.unit;
  const std::optional<std::uint32_t> site = sites.only_site();
  return site || sites.is_known() ? site : only_calling_site(frame.code());
}

bool HeapPath::has_same_calls(const HeapPath& other) const {
  const auto is_same = [](const HeapFrame& a, const HeapFrame& b) { return a.frame.code == b.frame.code; };
  return outer_frames_ == other.outer_frames_ &&
         std::equal(frames_.begin(), frames_.end(), other.frames_.begin(), other.frames_.end(), is_same);
}

}  // namespace pystack::python
