#include "record/memory/fault_stacks.h"

#include <algorithm>

#include "profile/threads.h"

namespace pystack {
namespace {

constexpr const char* kOutsidePythonMarker = "<outside Python>";

// How many of the innermost frames of a tick are compared with a sample's registers.
constexpr std::size_t kFramesToTrainOn = 32;

void set_line(PythonClues& clues, const InstructionFinder::Found& found) {
  clues.code = found.number;
  clues.line = found.instruction.code->position_of(found.instruction.unit).line;
}

}  // namespace

FaultStacks::FaultStacks(const PythonProcess& process, Profile& profile, native::Catalog& catalog,
                         NativeFrames* native_frames)
    : target_(process.target()),
      profile_(profile),
      native_frames_(native_frames),
      code_(target_, *target_.native_view(), catalog) {
  // The first calls read the mappings and the interpreter's symbols. Later, faults would be lost meanwhile.
  code_.begin_round();
  merger_.find_evaluators(stack_);
}

void FaultStacks::add_tick(std::span<const Sample> samples) {
  ++ticks_;
  code_.begin_round();
  memory_.forget();
  for (const Sample& sample : samples) {
    Ticks& ticks = threads_[static_cast<std::uint64_t>(sample.subject.tid)];
    const SampleKey key{sample.tags, sample.stack};
    if (key.packed() != ticks.after.packed()) paths_.learn(sample);
    ticks = {ticks.after, key, sample.subject.thread, ticks_};
  }
  if (threads_.size() <= 2 * samples.size() + 64) return;
  for (auto entry = threads_.begin(); entry != threads_.end();)
    entry = entry->second.number + 1 < ticks_ ? threads_.erase(entry) : std::next(entry);
}

// The thread has moved since the sample, but its callers mostly have not, and a loop comes back to the same line.
void FaultStacks::train(std::span<const native::NativeFrame* const> evaluators, const python::Thread& thread) {
  if (thread.quality() != python::Quality::Whole) return;
  const std::span<const python::ChainedFrame> frames = thread.chain().frames();
  for (const python::ChainedFrame& frame : frames.last(std::min(frames.size(), kFramesToTrainOn))) {
    if (!frame.code) continue;
    for (const native::NativeFrame* evaluator : evaluators) instructions_.compare(*evaluator, frame);
  }
}

void FaultStacks::read_lines(std::span<const native::NativeFrame* const> evaluators, Clues& clues) {
  const auto candidates_of = [&](std::size_t index) {
    const bool is_silent = merger_.runs_jit(index);
    return is_silent ? std::nullopt : std::optional(instructions_.candidates_in(*evaluators[index], stack_, copy_));
  };
  const std::size_t innermost = evaluators.size() - 1;
  for (std::size_t level = 0; level < std::min(innermost, PythonClues::kOuterLevels); ++level) {
    if (const auto candidates = candidates_of(innermost - 1 - level))
      clues.python.outer_lines[level] = line_of(instructions_.find(*candidates));
  }
  clues.python.registers = evaluators.back()->saved;
  clues.candidates = candidates_of(innermost);
  const auto found = clues.candidates ? instructions_.find(*clues.candidates) : std::nullopt;
  ++lines_sought_;
  // Code that no tick has seen may have taken the address of some that one has.
  if (line_of(found) == 0 || !found->instruction.code->fingerprint.matches(memory_, false)) return;
  ++lines_found_;
  set_line(clues.python, *found);
}

void FaultStacks::read_native_frames(Clues& clues) {
  StackTable& stacks = profile_.stacks;
  for (const MergedFrame& frame : merger_.cut(std::nullopt).last()) {
    clues.native_frames.push_back(frame.marker != nullptr ? stacks.intern_label(FrameKind::Marker, frame.marker)
                                                          : native_frames_->placeholder(frame.native, stacks));
  }
}

FaultStacks::Clues FaultStacks::read(Pid tid, const StackSample& sample) {
  copy_.assign(sample.registers.sp(), sample.stack);
  native::unwind(code_, sample.registers, copy_, false, stack_);
  if (stack_.met_unknown && code_.refresh()) native::unwind(code_, sample.registers, copy_, false, stack_);
  if (!code_.verify(stack_.frames)) stack_ = {};
  std::span<const native::NativeFrame* const> evaluators = merger_.find_evaluators(stack_);

  Clues clues;
  clues.is_outside_python = evaluators.empty() && stack_.stop == native::Stop::Outermost;
  const auto known = threads_.find(static_cast<std::uint64_t>(tid));
  if (known != threads_.end() && known->second.number == ticks_) {
    const Ticks& ticks = known->second;
    clues.python.before = ticks.before;
    clues.python.after = ticks.after;
    if (ticks.thread != nullptr)
      train(evaluators.last(std::min(evaluators.size(), PythonClues::kOuterLevels)), *ticks.thread);
  } else if (known != threads_.end()) {
    clues.python.before = known->second.after;
    clues.python.after.tags = thread_tags_in(profile_.tags, known->second.after.tags);
  } else {
    clues.python.after.tags = tags_for(profile_.tags, {target_.pid(), tid});
  }
  if (!evaluators.empty()) read_lines(evaluators, clues);
  if (native_frames_ != nullptr) read_native_frames(clues);
  return clues;
}

FaultStacks::Found FaultStacks::find(const Clues& clues) {
  PythonClues python = clues.python;
  if (python.code == 0 && clues.candidates) {
    // The address may have been another function's when the sample was taken.
    if (const auto late = instructions_.find(*clues.candidates); line_of(late) != 0) set_line(python, *late);
    if (!paths_.confirms(python)) python.code = 0;
  }
  StackTable& stacks = profile_.stacks;
  Found found{paths_.key_for(python)};
  // Without a symbol for the evaluator, every stack seems to be outside Python.
  if (clues.is_outside_python && (lines_sought_ > 0 || python.after.stack == kEmptyStack)) {
    found.key.stack = stacks.push(kEmptyStack, stacks.intern_label(FrameKind::Marker, kOutsidePythonMarker));
  } else if (found.key.stack == kEmptyStack) {
    // If the registers do show lines, this one is in a function that no tick has seen, and so is in neither of these.
    const bool is_silent = !clues.candidates || !finds_lines();
    if (is_silent && python.before.stack == python.after.stack) found = {python.after, true};
  }
  if (found.key.stack == kEmptyStack) return found;
  for (const FrameId frame : clues.native_frames) found.key.stack = stacks.push(found.key.stack, frame);
  return found;
}

}  // namespace pystack
