#include "python/stack/heap_walk.h"

#include <algorithm>
#include <utility>

#include "python/stack/heap_calls.h"

namespace pystack::python {
namespace {

// A frame counts as stable after so many samples without a change, or if so many unchanged frames lie above it.
constexpr std::size_t kSamplesToBeStable = 64;
constexpr std::size_t kFramesToBeStable = 4;

// After so many samples with the same top frame, the thread's own copy serves, and the walk need not read anything.
constexpr int kSamplesToBeCalm = 8;

// The bounds of `CallHistory::patience`.
constexpr int kLeastPatience = 2;
constexpr int kMostPatience = 24;
constexpr int kMostCopies = 32;  // With those that prove a call.

// A new instant that comes much later than the first would be in other work, and take the time from this.
constexpr int kMostCopiesWithoutPath = 6;

constexpr int kMaxRestlessness = 36;
constexpr int kRestlessnessOfAMove = 12;

// In how many copies in a row a call must show to be proven. A loop may agree with several by chance, or because it
// takes as long as a copy. A second line for a known call is seldom real.
int repeats_needed(const HeapFrame& caller, const CallSites& sites) {
  const bool is_second_line = sites.is_known() && !sites.includes(caller.code(), caller.frame.unit);
  return 2 + (is_second_line ? kMaxRestlessness : caller.history().restlessness) / 2;
}

}  // namespace

HeapWalk::HeapWalk(const FrameReader& reader, FrameChain& chain)
    : reader_(reader),
      chain_(chain),
      before_(reader.memory().pages()),
      copy_(reader.memory().pages()),
      after_(reader.memory().pages()),
      batch_(reader.memory().pages()),
      path_(reader),
      later_(reader) {}

// In a loop, a frame may look unchanged only because it has come round again.
void HeapWalk::keep_stable_frames() {
  const std::size_t unchanged = chain_.count_unchanged();
  if (samples_++ % kSamplesToBeStable == 0) fewest_unchanged_before_ = std::exchange(fewest_unchanged_, unchanged);
  fewest_unchanged_ = std::min(fewest_unchanged_, unchanged);
  const std::size_t fewest = std::min(fewest_unchanged_, fewest_unchanged_before_);
  chain_.truncate(std::max(fewest, unchanged - std::min(unchanged, kFramesToBeStable)));
  stable_frames_ = chain_.size();
}

bool HeapWalk::trace(HeapPath& path, Address top, Mirror& copy) {
  if (!path.trace(top, copy, chain_)) return false;
  learn_calls(path, copy, reader_.codes().objects());
  return true;
}

// A top frame that has a callee is on a line of a moment later. A frame that stays the top has other references.
int HeapWalk::count_open_lines(const HeapPath& path) const {
  const HeapFrame& top = path.frames()[0];
  int count = top.is_calling() && top.frame.address != last_top_ && !only_line_of(top.code()) ? 1 : 0;
  for (std::size_t index = 0; index < path.frames().size(); ++index) count += path.unit_of(index) ? 0 : 2;
  return count;
}

// Whether every copy so far shows a call that is in doubt: from a line that is not known to make it, or in a new
// context.
bool HeapWalk::is_proving_a_call() const {
  const std::span<const HeapFrame> frames = path_.frames();
  bool do_callees_execute = true;
  for (std::size_t index = 1; index < frames.size(); ++index) {
    const HeapFrame& caller = frames[index];
    do_callees_execute = do_callees_execute && frames[index - 1].is_executing;
    if (caller.has_moved || caller.is_proven || !caller.is_calling() || !frames[index - 1].is_executing) continue;
    const CallSites& sites = path_.sites(index);
    const bool is_line_known =
        sites.is_known_at(caller.code(), caller.frame.unit) || only_calling_site(caller.code()) == caller.frame.unit;
    if (!is_line_known || (do_callees_execute && index < HeapPath::kMaxDoubtedFrames && !path_.is_caller_sure(index)))
      return true;
  }
  return false;
}

bool HeapWalk::copy_again() {
  const std::size_t header_size = reader_.layout().frame.header_size;
  const HeapPath& path = has_path_ ? path_ : later_;
  const std::span<const HeapFrame> frames = path.frames();
  before_.clear();
  after_.clear();
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const HeapFrame& frame = frames[index];
    if (frame.frame.address == 0) continue;
    copy_.plan(frame.frame.address, header_size);
    if (index == 0 || !has_path_) continue;
    const CallSites& sites = path.sites(index);
    const bool wants_operands = !sites.is_mentioned() || !sites.only_site();
    if (wants_operands && frame.operands - frame.frame.address < kPage)
      copy_.plan(frame.operands, frame.operands_size());
    if (!path.needs_bracket(index)) continue;
    before_.plan(frame.frame.address, header_size);
    after_.plan(frame.frame.address, header_size);
  }
  copy_.set_order({{frames[0].frame.address}});
  for (Mirror* mirror : {&before_, &copy_, &after_}) batch_.add(*mirror);
  return batch_.read().has_value();
}

// Notes what the new copy shows about the frames of `path_`, and learns the calls that have lasted. A new caller
// `is_telling` if it comes at once, or in a loop. Otherwise it says nothing about the moment of the sample.
void HeapWalk::compare_with_copy(bool is_telling) {
  const std::span<HeapFrame> frames = path_.frames();
  bool is_callee_same = true;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    HeapFrame& frame = frames[index];
    const HeapFrame now = path_.read(frame.frame.address, copy_);
    const FrameWords& before = frame.frame.words;
    const FrameWords& words = now.frame.words;
    const bool is_same_code = words.executable == before.executable;
    if (is_telling &&
        (!is_same_code || (words.previous != before.previous && words.previous != 0 && before.previous != 0)))
      frame.has_changed_caller = true;
    if (index > 0 && !frame.has_moved) {
      frame.has_moved = !is_callee_same || words != before || !now.is_calling() || !frame.is_calling();
      if (!frame.has_moved && ++frame.repeats >= repeats_needed(frame, path_.sites(index)) && !frame.is_proven) {
        frame.is_proven = true;
        learn_proven_call(path_, index);
      }
    }
    is_callee_same = frame.is_executing && now.is_executing && is_same_code && words.previous == before.previous;
  }
}

// Takes `later_` if it is the better one. To prefer a path for its lines alone would favour callers that are easy to
// read.
void HeapWalk::choose_path() {
  for (HeapFrame& frame : later_.frames()) {
    const auto is_same_in = [&](const Mirror& mirror) {
      const std::byte* header = mirror.peek(frame.frame.address, reader_.layout().frame.header_size);
      return header != nullptr && reader_.words_in(header) == frame.frame.words;
    };
    frame.is_bracketed = !copy_.missed() && is_same_in(before_) && is_same_in(after_);
  }
  const bool has_same_calls = has_path_ && later_.has_same_calls(path_);
  // Code is not checked again for these copies.
  const auto is_replaceable = [](const HeapFrame& frame) { return frame.code().took_an_address; };
  if (!has_same_calls && std::any_of(later_.frames().begin(), later_.frames().end(), is_replaceable)) return;
  if (has_path_) {
    const bool is_sure = path_.are_callers_sure();
    if (is_sure != later_.are_callers_sure() ? is_sure
                                             : !has_same_calls || count_open_lines(later_) >= count_open_lines(path_))
      return;
  }
  // The frames that have stood still all along keep that record.
  const std::span<HeapFrame> earlier = has_path_ ? path_.frames() : std::span<HeapFrame>();
  for (auto old = earlier.rbegin(), now = later_.frames().rbegin();
       old != earlier.rend() && now != later_.frames().rend(); ++old, ++now) {
    if (!old->has_moved && old->frame.address == now->frame.address) now->repeats = old->repeats;
  }
  std::swap(path_, later_);
  has_path_ = true;
}

// Whether the top frame's own header can settle all that is open.
bool HeapWalk::needs_only_top() const {
  for (std::size_t index = 1; index < path_.frames().size(); ++index) {
    if (!path_.unit_of(index) || path_.needs_bracket(index) || !path_.is_caller_sure(index)) return false;
  }
  return !path_.frames()[0].is_caller_assumed && !is_proving_a_call();
}

// Copies the top frame alone. Each cache line that we copy stalls the thread at its next write there, and after a copy
// of many frames it spends most of its time in those stalls, so that a brief call is hardly ever seen to execute.
bool HeapWalk::probe_top() {
  HeapFrame& top = path_.frames()[0];
  copy_.clear();
  copy_.plan(top.frame.address, reader_.layout().frame.header_size);
  batch_.add(copy_);
  if (!batch_.read()) return false;
  HeapFrame now = path_.read(top.frame.address, copy_);
  if (!now.is_executing || now.frame.words.executable != top.frame.words.executable) return false;
  if (now.frame.words.previous != top.frame.words.previous) {
    if (!path_.is_caller_sure(0) && trace(later_, top.frame.address, copy_)) choose_path();
  } else if (path_.find_code(now) && (!top.is_executing || !now.has_callee)) {
    top = std::move(now);
  }
  return true;
}

// Makes one further copy, and takes what it adds. Returns whether the top frame executes in it.
bool HeapWalk::look_again(Address top, bool is_telling) {
  if (has_path_ && needs_only_top()) return probe_top();
  if (!copy_again()) return false;
  if (has_path_) compare_with_copy(is_telling);
  const bool is_traced = trace(later_, top, copy_);
  const bool is_executing = later_.frames()[0].is_executing;
  if (is_traced) choose_path();
  return is_executing;
}

bool HeapWalk::is_settled() const { return has_path_ && path_.are_callers_sure() && count_open_lines(path_) == 0; }

// False if no copy leads from `top` to a root.
bool HeapWalk::settle(Address top) {
  if (is_settled() && !is_proving_a_call()) return true;

  const Read<CodeCache::Pointer> code = reader_.codes().find(path_.frames()[0].frame.words.executable);
  if (!code) return false;
  int& patience = history_of(**code).patience;
  const bool was_executing = path_.frames()[0].is_executing;
  if (!has_path_) std::swap(path_, later_);
  const auto is_worth_a_copy = [&](int copies) {
    if (!has_path_) return copies < std::min(patience, has_failed_ ? kLeastPatience : kMostCopiesWithoutPath);
    return copies < kMostCopies && (is_proving_a_call() || (copies < patience && !is_settled()));
  };
  bool has_run_again = false;
  for (int copies = 0; is_worth_a_copy(copies); ++copies) {
    const bool is_executing = look_again(top, copies == 0 || patience > CallHistory::kFirstPatience);
    has_run_again = has_run_again || (is_executing && (copies > 0 || !was_executing));
  }
  if (!is_settled()) {
    patience = std::max(kLeastPatience, patience - patience / 8 - 1);
  } else if (has_run_again) {
    patience = kMostPatience;
  }
  return has_path_;
}

Quality HeapWalk::fill_chain() {
  const std::span<HeapFrame> frames = path_.frames();
  // A frame that keeps changing its caller may have got this one after the frames above it had ended.
  std::size_t top = 0;
  for (std::size_t index = 1; index < std::min(frames.size(), HeapPath::kMaxDoubtedFrames); ++index) {
    const HeapFrame& frame = frames[index];
    const CallSites& sites = path_.sites(index);
    const bool is_suspect = frame.has_changed_caller || sites.context.only() != 0 || frame.code().is_resumable;
    if (is_suspect && !frame.is_caller_assumed && !path_.is_caller_sure(index)) top = index;
    if (frame.history().has_several_frames && frame.has_changed_caller && !sites.is_known()) top = index;
  }
  Quality quality = top > 0 || has_failed_ ? Quality::Unfinished : Quality::Whole;
  chain_.truncate(path_.outer_frames());
  for (std::size_t index = frames.size(); index-- > top;) {
    const HeapFrame& found = frames[index];
    const std::optional<std::uint32_t> unit = index == top ? found.unit_as_top() : path_.unit_of(index);
    if (!unit) quality = std::max(quality, Quality::LacksLine);
    ChainedFrame frame = found.frame;
    if (!found.is_executing || unit != frame.unit) frame.words.stack = FrameWords::kReconstructed;
    frame.unit = unit.value_or(found.code().unknown_unit());
    chain_.push(std::move(frame));

    CallHistory& history = found.history();
    if (found.has_moved)
      history.restlessness = std::min(history.restlessness + kRestlessnessOfAMove, kMaxRestlessness);
    else if (found.repeats > 0)
      history.restlessness = std::max(history.restlessness - found.repeats, 0);
  }
  return quality;
}

// Whether a code object on the path may not be the one that was at its address when its frame was read.
bool HeapWalk::may_have_other_code() const {
  PageCache& pages = reader_.memory().pages();
  return std::any_of(path_.frames().begin(), path_.frames().end(), [&](const HeapFrame& frame) {
    if (!frame.code().took_an_address) return false;
    pages.forget();
    return reader_.codes().may_be_newer_than_copy(frame.code()) || !frame.code().fingerprint.matches(pages);
  });
}

void HeapWalk::note_still() {
  restless_samples_ = 0;
  early_top_.reset();
  path_.read_ahead(0, copy_, chain_, 0);
}

// The batch would disturb the thread, and takes longer than many of its frames last. Whether we read ahead of it must
// not depend on this sample, or code that is easy to read would get two chances.
void HeapWalk::add_to_batch(Batch& /*batch*/) {
  early_top_.reset();
  copy_.clear();
  Address top = 0;
  Target& target = reader_.memory().pages().target();
  if (restless_samples_ > 0 && target.read_into(frame_slot_, std::as_writable_bytes(std::span(&top, 1))))
    early_top_ = top;
  path_.read_ahead(top, copy_, chain_, stable_frames_);
}

RunningWalk::Outcome HeapWalk::advance(const Start& start) {
  keep_stable_frames();
  const bool was_read_ahead = early_top_.has_value();
  const Address top = std::exchange(early_top_, std::nullopt).value_or(start.current_frame);
  frame_slot_ = start.frame_slot;
  restless_samples_ = top == last_top_ ? std::max(restless_samples_ - 1, 0) : kSamplesToBeCalm;
  if (!was_read_ahead) copy_.clear();
  if (top == 0) {
    chain_.truncate(0);
    return {Quality::Whole, true};
  }
  has_path_ = trace(path_, top, was_read_ahead ? copy_ : reader_.memory());
  if (has_path_ && may_have_other_code()) return {};
  if (!settle(top)) {
    has_failed_ = true;
    return {};
  }
  last_top_ = top;
  return {fill_chain(), true};
}

}  // namespace pystack::python
