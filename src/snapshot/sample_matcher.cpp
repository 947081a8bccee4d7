#include "snapshot/sample_matcher.h"

#include <algorithm>

namespace pystack {
namespace {

using python::Action;
using python::ChainedFrame;

constexpr std::size_t kMaxCodes = 1 << 14;
constexpr std::size_t kMaxEntries = 1 << 14;  // Of one thread, beside those that its present stack needs.
constexpr std::size_t kMaxFramesCompared = 32;

// Frames gain one point of trust when they outlast a sample, and lose many when they do not. So only those that nearly
// always do stay trusted, as in calls of over 0.3 ms.
constexpr int kTrustLost = 12;
constexpr int kTrustLostIfLate = 3;  // They had a whole tick in which to move.
constexpr int kMostTrust = 48;
constexpr int kTrustWithRegisters = 1;  // What a sample needs, if its registers show the same line.
constexpr int kTrustWithoutRegisters = 4;

constexpr MergedFrame kInKernel = MergedFrame::missing(kInKernelMarker);
constexpr MergedFrame kUnmatched = MergedFrame::missing(kUnmatchedMarker);

// What a segment is filed under.
enum class Kind : std::uint8_t {
  Between,         // The line that called it, or 0 at the thread's start, and the function that it calls.
  InBrokenStack,   // A whole Python stack, and its index there.
  Callees,         // The line that called it.
  CalleesOfPath,   // That line and its callers.
  CalleesOfStack,  // A whole Python stack.
  Blocked,         // A whole Python stack, and the registers with which the thread was blocked.
};

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) { return MixingHash()(MixingHash()(hash + 1) + value); }

std::uint64_t key_of(Kind kind, std::uint64_t first, std::uint64_t second = 0) {
  return mix(mix(static_cast<std::uint64_t>(kind), first), second);
}

std::uint64_t code_of(std::uint64_t line) { return line >> 32; }

}  // namespace

void SampleMatcher::list_levels() {
  levels_.clear();
  Key caller_lines = 1;
  for (const Merger::Activation& activation : activations_) {
    if (!levels_.empty() && caller_lines != 0) caller_lines = mix(caller_lines, levels_.back().line);
    Level& level = levels_.emplace_back();
    const ChainedFrame* last = activation.last;
    if (last != nullptr) {
      const auto last_code = instructions_.add(*last, *objects_);
      level.first_code = activation.first == last ? last_code : instructions_.add(*activation.first, *objects_);
      level.line = line_of(last_code, {last->code.get(), last->unit});
    }
    if (activation.first != last || level.line == 0) caller_lines = 0;
  }
  keys_.caller_lines = caller_lines;
  keys_.line = levels_.empty() ? 0 : levels_.back().line;
}

void SampleMatcher::select(Pid tid, std::span<const python::Thread*> states, const python::Objects* objects,
                           bool is_exiting) {
  activations_ = merger_.list_python_frames(states, is_exiting);
  if (instructions_.size() > kMaxCodes + activations_.size()) {
    instructions_.clear();
    threads_.clear();
  }
  thread_ = &threads_[static_cast<std::uint64_t>(tid)];
  if (thread_->segments.size() + thread_->callers.size() + thread_->trust.size() >
      kMaxEntries + 2 * activations_.size()) {
    *thread_ = Thread();
  }
  states_ = states;
  objects_ = objects;
  keys_ = {is_exiting ? 2U : 1U};
  is_unfinished_ = false;
  for (const python::Thread* state : states) {
    if (state->stack() != kEmptyStack) keys_.stack = mix(keys_.stack, state->stack());
    keys_.is_collecting = keys_.is_collecting || state->is_collecting();
    is_unfinished_ = is_unfinished_ || state->quality() == python::Quality::Unfinished;
  }
  list_levels();
  if (keys_.line == 0) return;

  // An activation's frames are neighbours in their chain, and each knows the stack up to itself.
  const Merger::Activation& innermost = activations_.back();
  const ChainedFrame* caller = innermost.last != innermost.first ? innermost.last - 1 : nullptr;
  if (caller == nullptr && activations_.size() > 1) caller = activations_[activations_.size() - 2].last;
  keys_.callers = mix(mix(2, caller != nullptr ? caller->stack : kEmptyStack), code_of(keys_.line));
  Callers& callers = thread_->callers[code_of(keys_.line)];
  if (callers.first == 0) callers.first = keys_.callers;
  if (callers.first != keys_.callers) callers.has_others = true;
}

bool SampleMatcher::has_several_callers(Key line) const {
  const auto callers = thread_->callers.find(code_of(line));
  return callers != thread_->callers.end() && callers->second.has_others;
}

void SampleMatcher::note_request() { thread_->requested = keys_; }

void SampleMatcher::file(Key key, std::span<const MergedFrame> frames, Key place) {
  Filed& filed = thread_->segments[key];
  filed.frames.assign(frames.begin(), frames.end());
  filed.place = place;
}

const SampleMatcher::Filed* SampleMatcher::find(Key key) const {
  const auto filed = thread_->segments.find(key);
  if (filed == thread_->segments.end()) return nullptr;
  const Key place = filed->second.place;
  return place == 0 || thread_->trust.at(place) > 0 ? &filed->second : nullptr;
}

// The key of the segment that leads to this activation, or 0 if it can have none.
SampleMatcher::Key SampleMatcher::key_before(std::size_t level) const {
  const Key caller = level == 0 ? 0 : levels_[level - 1].line;
  const bool is_known = levels_[level].first_code != 0 && (level == 0 || caller != 0);
  return is_known ? key_of(Kind::Between, caller, levels_[level].first_code) : 0;
}

// Reads the innermost frames' code and instruction again.
bool SampleMatcher::frames_are_unchanged(bool with_innermost_instruction) {
  memory_.forget();
  const auto is_unchanged = [&](const ChainedFrame& frame, bool with_instruction) {
    const auto& layout = objects_->layout().frame;
    if (get(memory_, frame.address, layout.executable) != frame.words.executable) return false;
    if (!with_instruction) return true;
    if (frame.owner != python::Owner::Heap)
      return get(memory_, frame.address, layout.instruction) == frame.words.instruction;
    return get(memory_, frame.address, layout.last_instruction) == static_cast<std::int32_t>(frame.words.instruction);
  };
  std::size_t compared = 0;
  for (auto activation = activations_.rbegin(); activation != activations_.rend(); ++activation) {
    if (activation->first == nullptr) continue;
    const std::span frames(activation->first, activation->last + 1);
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      if (!is_unchanged(*frame, compared > 0 || with_innermost_instruction)) return false;
      if (++compared == kMaxFramesCompared) return true;
    }
  }
  return true;
}

bool SampleMatcher::is_unmoved() {
  return frames_are_unchanged(true) && std::all_of(states_.begin(), states_.end(), [&](const python::Thread* state) {
           const auto& layout = objects_->layout().thread;
           const Address holder =
               layout.cframe ? get(memory_, state->address(), layout.cframe).value_or(0) : state->address();
           return get_word(memory_, holder + layout.frame.offset) == state->chain().top_address();
         });
}

// `place` is `keys_.stack` or `keys_.callers`, and `requested_place` is what that was before the sample.
bool SampleMatcher::stood_still(Key place, Key requested_place, int least_trust) {
  const bool is_same = place == requested_place && frames_are_unchanged(place == keys_.stack);
  int& trust = thread_->trust[requested_place];
  trust = is_same ? std::min(trust + 1, kMostTrust)
                  : std::max(trust - (is_late_ ? kTrustLostIfLate : kTrustLost), -kTrustLost);
  return is_same && trust >= least_trust;
}

// Whether that code is among the frames of this activation.
bool SampleMatcher::runs(std::size_t level, const Found& found) const {
  if (!found || level >= activations_.size() || activations_[level].first == nullptr) return false;
  return std::any_of(activations_[level].first, activations_[level].last + 1,
                     [&](const ChainedFrame& frame) { return frame.code.get() == found->instruction.code; });
}

// The index of the sample's evaluator that runs the first activation, or the number of evaluators if that is not known.
// Under a greenlet lie evaluators whose frames are not in its Python stack.
std::size_t SampleMatcher::first_evaluator() const {
  const Address entry = activations_[0].entry;
  for (std::size_t index = 0; index < found_.size(); ++index) {
    const native::NativeFrame& frame = *evaluators_[index];
    if (found_[index] ? runs(0, found_[index]) : entry >= frame.sp && entry < frame.cfa) return index;
  }
  const bool fits = entry == 0 && found_.size() == activations_.size() && !found_[0];
  return fits ? 0 : found_.size();
}

// Files all segments of a sample but the last. Registers show only the innermost frame of an activation, so the
// function with which it began is taken from the Python stack where the two agree.
void SampleMatcher::file_callers(const Segments& segments) {
  const std::size_t first = first_evaluator();
  if (first < found_.size() && segments.is_whole) {
    file(key_before(0), {segments[0].data(), segments[first].data() + segments[first].size()});
  }
  for (std::size_t index = 1; index < found_.size(); ++index) {
    const Key caller = line_of(found_[index - 1]);
    const Found& callee = found_[index];
    if (caller == 0 || !callee) continue;
    const std::size_t level = index - first;
    const bool agrees = index > first && runs(level, callee) && levels_[level - 1].line == caller;
    file(agrees ? key_before(level) : key_of(Kind::Between, caller, callee->number), segments[index]);
  }
}

void SampleMatcher::file_callees(const Segments& segments, const InstructionFinder::Found& innermost) {
  const Key line = line_of(innermost);
  if (segments.leaves_interpreter) thread_->native_lines[line] = true;
  // In the time that a late sample took, the thread may have passed through a caller that we have never seen.
  const bool may_have_other_caller = is_late_ && segments.leaves_interpreter &&
                                     (keys_.callers != thread_->requested.callers || !frames_are_unchanged(false));
  if (!may_have_other_caller) file(key_of(Kind::Callees, line), segments.last());
  if (!has_several_callers(line)) return;

  Key caller_lines = 1;
  for (const Found& caller : std::span(found_).first(found_.size() - 1))
    caller_lines = mix(caller_lines, line_of(caller));
  if (keys_.caller_lines != 0) {
    file(key_of(Kind::CalleesOfPath, line, caller_lines), segments.last());
  } else if (code_of(keys_.line) == innermost.number &&
             stood_still(keys_.callers, thread_->requested.callers, kTrustWithRegisters)) {
    file(key_of(Kind::CalleesOfPath, line, keys_.callers), segments.last(), keys_.callers);
  }
}

// The same two for segments that are known to be those of the selected stack.
void SampleMatcher::file_placed_callers(const Segments& segments, Key place) {
  for (std::size_t level = 0; level < levels_.size(); ++level) {
    const Key key = segments.is_whole ? key_before(level) : 0;
    // What registers have shown does not depend on trust.
    if (const Filed* known = place != 0 ? find(key) : nullptr; known != nullptr && known->place == 0) continue;
    file(key != 0 ? key : key_of(Kind::InBrokenStack, keys_.stack, level), segments[level], place);
  }
}

void SampleMatcher::file_for_this_stack(std::span<const MergedFrame> callees, bool leaves_interpreter, Key place) {
  if (keys_.line == 0 || keys_.is_collecting) return file(key_of(Kind::CalleesOfStack, keys_.stack), callees, place);
  if (leaves_interpreter) thread_->native_lines[keys_.line] = true;
  file(key_of(Kind::Callees, keys_.line), callees, place);
  if (!has_several_callers(keys_.line)) return;
  file(key_of(Kind::CalleesOfPath, keys_.line, keys_.caller_lines != 0 ? keys_.caller_lines : keys_.callers), callees,
       place);
}

// For a sample whose line is not known. CPython's JIT does not keep its line up to date, as a marker before its frame
// says, so that frame needs only the same function. Other code that is not CPython's gets a marker, lest its time go to
// what else the line calls.
void SampleMatcher::file_without_line(const Segments& segments) {
  const std::span<const MergedFrame> callees = segments.last();
  const auto jit = std::find_if(callees.begin(), callees.end(),
                                [](const MergedFrame& frame) { return frame.native.role == Role::CompiledPython; });
  const bool is_jit = jit != callees.end();
  if (!segments.leaves_interpreter || keys_.line == 0 || keys_.callers != thread_->requested.callers) return;
  if (!frames_are_unchanged(!is_jit)) return;
  frames_.assign(callees.begin(), is_jit ? jit + 1 : callees.begin());
  if (!is_jit || segments.calls_library) frames_.push_back(kUnmatched);
  file_for_this_stack(frames_, false, 0);
}

void SampleMatcher::find_instructions(const native::NativeStack& stack, const native::StackCopy& copy) {
  const auto compare = [&](std::size_t index, const ChainedFrame* frame) {
    if (frame != nullptr && !merger_.runs_jit(index)) instructions_.compare(*evaluators_[index], *frame);
  };
  if (!evaluators_.empty()) compare(evaluators_.size() - 1, activations_.back().last);
  if (evaluators_.size() > 1) compare(0, activations_.front().last);
  found_.clear();
  for (std::size_t index = 0; index < evaluators_.size(); ++index) {
    found_.push_back(merger_.runs_jit(index)
                         ? std::nullopt
                         : instructions_.find(instructions_.candidates_in(*evaluators_[index], stack, copy)));
  }
}

void SampleMatcher::add_sample(const native::NativeStack& stack, const native::StackCopy& copy, bool is_late) {
  is_late_ = is_late;
  evaluators_ = merger_.find_evaluators(stack);
  if (activations_.empty()) {
    if (!evaluators_.empty() || thread_->requested.stack != keys_.stack) return;
    return file_for_this_stack(merger_.place(stack, true).last(), true, 0);
  }
  find_instructions(stack, copy);
  const Found innermost = found_.empty() ? std::nullopt : found_.back();
  const Segments& segments = merger_.cut(innermost ? std::optional(innermost->instruction) : std::nullopt);
  file_callers(segments);
  const bool is_collecting = keys_.is_collecting || thread_->requested.is_collecting;
  if (!is_collecting) innermost ? file_callees(segments, *innermost) : file_without_line(segments);

  // While a function's variables are freed, its caller is the innermost Python frame, and the register is still its
  // own.
  const bool agrees = innermost && line_of(innermost) == keys_.line;
  const bool returns =
      innermost && innermost->instruction.code->sites[innermost->instruction.unit].action == Action::Returns;
  if (agrees ? !is_collecting && segments.is_whole && has_all_segments() : innermost && !returns) return;
  if (!stood_still(keys_.stack, thread_->requested.stack, agrees ? kTrustWithRegisters : kTrustWithoutRegisters))
    return;
  const Segments& placed = merger_.place(stack, true);
  // A frame also stands still while C code that it has called runs Python code, which is then of another stack.
  const auto is_evaluator = [](const MergedFrame& frame) { return frame.native.role == Role::Evaluator; };
  if (std::ranges::any_of(placed.last(), is_evaluator)) return;
  file_placed_callers(placed, keys_.stack);
  if (!agrees || is_collecting) file_for_this_stack(placed.last(), placed.leaves_interpreter, keys_.stack);
}

void SampleMatcher::add_time_in_kernel() {
  if (thread_->requested.stack == keys_.stack && frames_are_unchanged(true))
    file_for_this_stack({&kInKernel, 1}, true, 0);
  note_request();
}

std::span<const MergedFrame> SampleMatcher::merge_blocked(const native::Threads::Thread& thread) {
  const Segments& placed = merger_.place(thread.stack, false);
  file_placed_callers(placed, 0);
  file(key_of(Kind::Blocked, keys_.stack, mix(thread.status.pc, thread.status.sp)), placed.last());
  thread_->blocked = thread.status;
  segments_.clear();
  for (std::size_t index = 0; index < placed.size(); ++index) segments_.push_back(placed[index]);
  return merger_.interleave(segments_);
}

// A line that several callers reach may call different code for each, as `function(*arguments)` does. Then only a
// segment of the same callers will do, unless the line has never been seen to leave the interpreter.
const SampleMatcher::Filed* SampleMatcher::find_callees() const {
  if (keys_.line == 0 || keys_.is_collecting) return find(key_of(Kind::CalleesOfStack, keys_.stack));
  if (has_several_callers(keys_.line)) {
    const Key callers = keys_.caller_lines != 0 ? keys_.caller_lines : keys_.callers;
    const Filed* filed = find(key_of(Kind::CalleesOfPath, keys_.line, callers));
    if (filed != nullptr || thread_->native_lines.contains(keys_.line)) return filed;
  }
  return find(key_of(Kind::Callees, keys_.line));
}

const SampleMatcher::Filed* SampleMatcher::find_blocked(const ThreadStatus& status) const {
  return find(key_of(Kind::Blocked, keys_.stack, mix(status.pc, status.sp)));
}

// An unfinished stack is at the call of a Python function that has since returned.
bool SampleMatcher::calls_no_native_code() const {
  if (keys_.line == 0 || keys_.is_collecting) return false;
  if (is_unfinished_) return !thread_->native_lines.contains(keys_.line);
  return activations_.back().last->site().action == Action::Inert;
}

// Fills `segments_`, and returns whether none is missing. `status` is null or has no pc if the thread runs.
bool SampleMatcher::find_segments(const ThreadStatus* status, bool has_no_cpu) {
  segments_.clear();
  bool is_complete = true;
  relies_on_trust_ = false;
  const auto add = [&](const Filed* filed) {
    segments_.push_back(filed != nullptr ? std::span(filed->frames) : std::span<const MergedFrame>(&missing_, 1));
    is_complete = is_complete && filed != nullptr;
    relies_on_trust_ = relies_on_trust_ || (filed != nullptr && filed->place != 0);
  };
  for (std::size_t level = 0; level < levels_.size(); ++level) {
    const Filed* filed = find(key_before(level));
    add(filed != nullptr ? filed : find(key_of(Kind::InBrokenStack, keys_.stack, level)));
  }
  if (status != nullptr && status->pc != 0) {
    add(find_blocked(*status));
    return is_complete;
  }
  const Filed* callees = is_unfinished_ ? nullptr : find_callees();
  if (callees == nullptr && has_no_cpu) callees = find_blocked(thread_->blocked);
  if (callees == nullptr && calls_no_native_code()) {
    segments_.emplace_back();
  } else {
    add(callees);
  }
  return is_complete;
}

std::span<const MergedFrame> SampleMatcher::merge(const native::Threads::Thread& thread, const char* marker,
                                                  bool has_no_cpu) {
  missing_ = MergedFrame::missing(marker);
  find_segments(&thread.status, has_no_cpu);
  // Without the thread's start there is little to show, and one marker says as much as many.
  return segments_[0].data() == &missing_ ? merger_.with_marker(marker) : merger_.interleave(segments_);
}

}  // namespace pystack
