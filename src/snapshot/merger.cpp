#include "snapshot/merger.h"

#include <algorithm>

namespace pystack {
namespace {

using native::NativeFrame;
using native::Stop;
using State = native::Threads::State;

// The prefixes under which CPython lists its JIT's code, and its trampolines, in a perf map.
constexpr std::string_view kOwnJit = "py::jit";
constexpr std::string_view kOwnStub = "py::";

constexpr const char* kScanMarker = "<found by a scan of the stack>";
constexpr const char* kJitMarker = "<JIT: approximate line>";

const char* marker_of(State state) {
  if (state == State::PauseUnsafe) return "<no native frames: a pause could cut its writes short>";
  return state == State::Unpaused ? "<no native frames: thread not paused>" : "<no native frames: thread moved>";
}

const char* marker_of(Stop stop) {
  switch (stop) {
    case Stop::UnknownCode: return "<native stack breaks: return to unknown code>";
    case Stop::NoRule: return "<native stack breaks: no unwind information>";
    case Stop::NeedsRegister: return "<native stack breaks: register not known>";
    case Stop::NeedsStack: return "<native stack breaks: stack unreadable or over a limit>";
    case Stop::TooDeep: return "<native stack cut: over a limit>";
    case Stop::Changed: return "<native stack breaks: its outer part changed>";
    case Stop::Outermost: break;
  }
  return nullptr;
}

// musl has no unwind tables, so there every stack breaks in the function that started its thread.
bool may_be_thread_start(Stop stop) { return stop == Stop::Outermost || stop == Stop::NoRule; }

}  // namespace

// Markers that have no place among the evaluator's calls go to `roots_`.
void Merger::list_frames_of(const python::Thread& state) {
  std::size_t begin = python_.size();
  const python::ChainedFrame* before = nullptr;
  state.visit_stack(
      [&](const python::ChainedFrame& frame) {
        const bool follows_entry = before != nullptr && !before->code;
        if (frame.code && (before == nullptr || follows_entry || frame.owner == python::Owner::Heap)) {
          activations_.push_back({follows_entry ? before->address : 0, begin, &frame});
        }
        if (frame.code) activations_.back().last = &frame;
        if (frame.shown) python_.push_back({&frame});
        if (frame.code) begin = python_.size();
        before = &frame;
      },
      [&](const char* marker) {
        const bool is_frameless = state.unmarked_stack() == kEmptyStack;
        (marker == python::kShutdownMarker || is_frameless ? roots_ : python_).push_back({nullptr, marker});
        // `<GC>` stays with the frame that started the collection, so the collector's native frames follow it.
        if (before != nullptr && before->code) begin = python_.size();
      });
}

std::span<const Merger::Activation> Merger::list_python_frames(std::span<const python::Thread*> states,
                                                               bool is_exiting) {
  // The C stack grows down, so the thread state that was entered first has its entry frame at the highest address.
  if (states.size() > 1) {
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): the pointers are not what is compared.
    std::stable_sort(states.begin(), states.end(), [](const python::Thread* a, const python::Thread* b) {
      return a->chain().outermost_entry() > b->chain().outermost_entry();
    });
  }
  roots_.clear();
  python_.clear();
  activations_.clear();
  is_collecting_ = false;
  if (is_exiting) roots_.push_back({nullptr, python::kShutdownMarker});
  for (const python::Thread* state : states) {
    if (state->quality() != python::Quality::Lost) list_frames_of(*state);
    is_collecting_ = is_collecting_ || state->is_collecting();
  }
  if (activations_.empty() && !python_.empty()) activations_.push_back({0, 0});
  return activations_;
}

void Merger::take(const native::NativeStack& stack) {
  interpreter_.find();
  native_.assign(stack.frames.rbegin(), stack.frames.rend());
  stop_ = stack.stop;
  evaluates_.assign(native_.size(), false);
  places_.clear();
}

void Merger::list_evaluators(bool also_by_shape) {
  evaluators_.clear();
  for (std::size_t index = 0; index < native_.size(); ++index) {
    if (!interpreter_.is_evaluator(native_[index], also_by_shape)) continue;
    evaluators_.push_back(index);
    evaluates_[index] = true;
  }
}

// Places each activation after the native frame in whose part of the C stack its entry frame lies. If the unwinder did
// not reach that part, the activation directly follows the one before it.
void Merger::place_by_address() {
  std::size_t place = 0;
  for (const Activation& activation : activations_) {
    const auto from = native_.begin() + static_cast<std::ptrdiff_t>(std::max<std::size_t>(place, 1) - 1);
    const auto holder = std::find_if(from, native_.end(), [&](const NativeFrame& frame) {
      return activation.entry >= frame.sp && activation.entry < frame.cfa;
    });
    if (holder != native_.end()) {
      const auto index = static_cast<std::size_t>(holder - native_.begin());
      // A frame that was found by scanning the stack may span the evaluator's frame without being the evaluator.
      evaluates_[index] = !holder->was_scanned;
      place = std::max(place, holder->was_scanned ? index : index + 1);
    }
    places_.push_back(place);
  }
}

// Pairs the activations with the native frames of the evaluator, from the innermost outwards.
void Merger::place_by_count(bool is_running) {
  list_evaluators(false);
  if (evaluators_.size() < activations_.size()) list_evaluators(!interpreter_.read_symbols());
  // In a running thread, one spare evaluator is the innermost: it has not pushed its Python frame yet, or has popped
  // it. Any other spare ones are the outermost, as under the first frame of a greenlet.
  if (is_running && may_be_thread_start(stop_) && evaluators_.size() == activations_.size() + 1) evaluators_.pop_back();
  places_.assign(activations_.size(), 0);
  for (auto place = places_.rbegin(); place != places_.rend() && !evaluators_.empty(); ++place) {
    *place = evaluators_.back() + 1;
    evaluators_.pop_back();
  }
}

Role Merger::role_of(std::size_t index, native::LocationId location) const {
  const NativeFrame& frame = native_[index];
  if (evaluates_[index] || interpreter_.is_evaluator(frame, false)) return Role::Evaluator;
  if (interpreter_.holds(frame))
    return !places_.empty() && index < places_.back() ? Role::CallsPython : Role::Interpreter;
  if (frame.info->module != nullptr) return Role::Other;

  const std::string& name = code_.catalog().jit_name(location);
  const bool calls_evaluator = index + 1 < native_.size() && interpreter_.is_evaluator(native_[index + 1], false);
  if (name.empty() ? calls_evaluator : name.starts_with(kOwnStub) && !name.starts_with(kOwnJit)) return Role::Stub;
  // The evaluator enters its JIT's code directly, or through one function of its own.
  const bool under_evaluator =
      index > 0 &&
      (evaluates_[index - 1] || (index > 1 && evaluates_[index - 2] && interpreter_.holds(native_[index - 1])));
  return under_evaluator && (name.empty() || name.starts_with(kOwnJit)) ? Role::CompiledPython : Role::Other;
}

void Merger::add_native_frame(std::size_t index) {
  std::vector<MergedFrame>& frames = segments_.frames_;
  const NativeFrame& frame = native_[index];
  if (frame.info == nullptr) {
    frames.push_back({nullptr, "<unknown code>"});
  } else {
    const native::LocationId location = code_.locate(*frame.info);
    const Role role = role_of(index, location);
    if (role == Role::CompiledPython) frames.push_back({nullptr, kJitMarker});
    frames.push_back({nullptr, nullptr, {location, role}});
  }
  // It goes between the caller that was found and the first of the frames that needed a scan.
  if (frame.was_scanned && (index == 0 || !native_[index - 1].was_scanned)) {
    frames.insert(frames.end() - 1, {nullptr, kScanMarker, {}, NativeFlaw::Scanned});
  }
}

const Segments& Merger::cut(std::optional<Instruction> innermost) {
  std::span<const NativeFrame> callees = std::span(native_).subspan(places_.empty() ? 0 : places_.back());
  std::size_t end = native_.size();
  if (hides_instructions_ && innermost && callees.size() < native_.size()) {
    end -= interpreter_.instruction_work(callees, *innermost);
    callees = callees.first(end - places_.back());
  }
  segments_.leaves_interpreter =
      !std::all_of(callees.begin(), callees.end(), [&](const NativeFrame& frame) { return interpreter_.holds(frame); });
  segments_.calls_library = std::any_of(callees.begin(), callees.end(), [&](const NativeFrame& frame) {
    return frame.info != nullptr && frame.info->module != nullptr && !interpreter_.holds(frame);
  });

  std::vector<std::size_t>& ends = segments_.ends_;
  ends.clear();
  segments_.frames_.clear();
  const auto end_segments_at = [&](std::size_t place) {
    while (ends.size() < places_.size() && places_[ends.size()] == place) ends.push_back(segments_.frames_.size());
  };
  end_segments_at(0);
  segments_.is_whole = may_be_thread_start(stop_) && ends.empty();
  if (const char* marker = marker_of(stop_)) {
    segments_.frames_.push_back({nullptr, marker, {}, NativeFlaw::Broken});
  } else if (!ends.empty() && !python_.empty()) {
    segments_.frames_.push_back({nullptr, "<Python frames above are out of place>"});
  }
  for (std::size_t index = 0; index < end; ++index) {
    add_native_frame(index);
    end_segments_at(index + 1);
  }
  ends.push_back(segments_.frames_.size());
  return segments_;
}

const Segments& Merger::place(const native::NativeStack& stack, bool is_running) {
  take(stack);
  if (!activations_.empty() && activations_.back().entry != 0) {
    place_by_address();
  } else {
    place_by_count(is_running);
  }
  const python::ChainedFrame* last = activations_.empty() ? nullptr : activations_.back().last;
  if (!is_running || is_collecting_ || last == nullptr) return cut(std::nullopt);
  return cut(Instruction{last->code.get(), last->unit});
}

std::span<const NativeFrame* const> Merger::find_evaluators(const native::NativeStack& stack) {
  take(stack);
  list_evaluators(!interpreter_.read_symbols());
  evaluator_frames_.clear();
  for (const std::size_t index : evaluators_) {
    places_.push_back(index + 1);
    evaluator_frames_.push_back(&native_[index]);
  }
  return evaluator_frames_;
}

bool Merger::runs_jit(std::size_t evaluator) {
  const auto is_compiled_python = [&](std::size_t index) {
    if (index >= native_.size() || native_[index].info == nullptr) return false;
    return native_[index].info->module == nullptr &&
           role_of(index, code_.locate(*native_[index].info)) == Role::CompiledPython;
  };
  return is_compiled_python(evaluators_[evaluator] + 1) || is_compiled_python(evaluators_[evaluator] + 2);
}

// `segments` has one more than there are activations.
std::span<const MergedFrame> Merger::interleave(std::span<const std::span<const MergedFrame>> segments) {
  merged_ = roots_;
  for (std::size_t index = 0; index < segments.size(); ++index) {
    merged_.insert(merged_.end(), segments[index].begin(), segments[index].end());
    if (index == activations_.size()) break;
    const std::size_t begin = activations_[index].begin;
    const std::size_t end = index + 1 == activations_.size() ? python_.size() : activations_[index + 1].begin;
    const std::span<const MergedFrame> frames = std::span(python_).subspan(begin, end - begin);
    merged_.insert(merged_.end(), frames.begin(), frames.end());
  }
  return merged_;
}

std::span<const MergedFrame> Merger::with_marker(const char* marker) {
  merged_ = roots_;
  merged_.insert(merged_.end(), python_.begin(), python_.end());
  merged_.push_back(MergedFrame::missing(marker));
  return merged_;
}

std::span<const MergedFrame> Merger::merge(const native::Threads::Thread* thread,
                                           std::span<const python::Thread*> states, bool is_exiting) {
  list_python_frames(states, is_exiting);
  if (thread == nullptr || thread->state != State::Fresh) {
    return with_marker(marker_of(thread != nullptr ? thread->state : State::Unstable));
  }
  const Segments& segments = place(thread->stack, thread->status.running);
  spans_.clear();
  for (std::size_t index = 0; index < segments.size(); ++index) spans_.push_back(segments[index]);
  return interleave(spans_);
}

}  // namespace pystack
