#include "snapshot/merger.h"

#include <algorithm>

namespace pystack {
namespace {

using native::NativeFrame;
using native::Stop;
using State = native::Threads::State;

constexpr std::string_view kEvaluator = "_PyEval_EvalFrameDefault";
constexpr std::string_view kColdEvaluator = "_PyEval_EvalFrameDefault.cold";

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
    case Stop::Outermost: break;
  }
  return nullptr;
}

}  // namespace

void Merger::find_interpreter() {
  has_searched_ = true;
  for (const auto& module : code_.modules()) {
    const Mapping& first = module->first_mapping();
    evaluator_ = module->find_exported(kEvaluator);
    // A host that links the interpreter in has no need to export it.
    if (evaluator_ == 0 && first.is_program) evaluator_ = module->find_symbols({&kEvaluator, 1})[0];
    if (evaluator_ == 0) continue;
    interpreter_ = first.start;
    return;
  }
}

bool Merger::in_interpreter(const NativeFrame& frame) const {
  return frame.info != nullptr && frame.info->module != nullptr &&
         frame.info->module->first_mapping().start == interpreter_;
}

// The compiler may move rare paths of the evaluator into a `.cold` part. In a stripped file that part has no symbol,
// so `also_by_shape` accepts any function whose very first unwind rule describes a frame as large as the evaluator's.
bool Merger::is_evaluator(const NativeFrame& frame, bool also_by_shape) const {
  if (!in_interpreter(frame) || !frame.info->row) return false;
  const Address start = frame.info->function_start;
  if (start == evaluator_ || start == cold_evaluator_) return true;
  if (!also_by_shape) return false;
  const native::AddressInfo* first = code_.find(start, false);
  const native::AddressInfo* body = code_.find(evaluator_ + kPage, false);
  return first != nullptr && first->row && body != nullptr && body->row &&
         first->row->cfa_register == body->row->cfa_register && first->row->cfa_offset == body->row->cfa_offset;
}

// Markers that have no place among the evaluator's calls go straight to `merged_`, as the root of the whole stack.
void Merger::list_frames_of(const python::Thread& state) {
  std::size_t begin = python_.size();
  const python::ChainedFrame* before = nullptr;
  state.visit_stack(
      [&](const python::ChainedFrame& frame) {
        const bool follows_entry = before != nullptr && !before->code;
        if (frame.code && (before == nullptr || follows_entry || frame.owner == python::Owner::Heap)) {
          activations_.push_back({follows_entry ? before->address : 0, begin, 0});
        }
        if (frame.shown) python_.push_back({&frame});
        if (frame.code) begin = python_.size();
        before = &frame;
      },
      [&](const char* marker) {
        const bool is_frameless = state.unmarked_stack() == kEmptyStack;
        (marker == python::kShutdownMarker || is_frameless ? merged_ : python_).push_back({nullptr, marker});
        // `<GC>` stays with the frame that started the collection, so the collector's native frames follow it.
        if (before != nullptr && before->code) begin = python_.size();
      });
}

void Merger::list_python_frames(std::span<const python::Thread*> states) {
  // The C stack grows down, so the thread state that was entered first has its entry frame at the highest address.
  if (states.size() > 1) {
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): the pointers are not what is compared.
    std::stable_sort(states.begin(), states.end(), [](const python::Thread* a, const python::Thread* b) {
      return a->chain().outermost_entry() > b->chain().outermost_entry();
    });
  }
  python_.clear();
  activations_.clear();
  for (const python::Thread* state : states) {
    if (state->quality() != python::Quality::Lost) list_frames_of(*state);
  }
  if (activations_.empty() && !python_.empty()) activations_.push_back({0, 0, 0});
}

// Places each activation after the native frame in whose part of the C stack its entry frame lies. If the unwinder did
// not reach that part, the activation directly follows the one before it.
void Merger::place_by_address() {
  std::size_t place = 0;
  for (Activation& activation : activations_) {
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
    activation.place = place;
  }
}

// Pairs the activations with the native frames of the evaluator, from the innermost outwards.
void Merger::place_by_count(bool is_running, bool is_whole) {
  const auto list_evaluators = [&](bool also_by_shape) {
    evaluators_.clear();
    for (std::size_t index = 0; index < native_.size(); ++index) {
      if (is_evaluator(native_[index], also_by_shape)) evaluators_.push_back(index);
    }
    return evaluators_.size() >= activations_.size();
  };
  if (!list_evaluators(false)) {
    const auto inside =
        std::find_if(native_.begin(), native_.end(), [&](const auto& next) { return in_interpreter(next); });
    if (!cold_evaluator_ && inside != native_.end()) {
      cold_evaluator_ = inside->info->module->find_symbols({&kColdEvaluator, 1})[0];
    }
    list_evaluators(cold_evaluator_ == Address{0});
  }
  for (const std::size_t index : evaluators_) evaluates_[index] = true;
  // In a running thread, one spare evaluator is the innermost: it has not pushed its Python frame yet, or has popped
  // it. Any other spare ones are the outermost, as under the first frame of a greenlet.
  if (is_running && is_whole && evaluators_.size() == activations_.size() + 1) evaluators_.pop_back();
  for (auto activation = activations_.rbegin(); activation != activations_.rend() && !evaluators_.empty();
       ++activation) {
    activation->place = evaluators_.back() + 1;
    evaluators_.pop_back();
  }
}

Role Merger::role_of(std::size_t index, native::LocationId location) const {
  const NativeFrame& frame = native_[index];
  if (evaluates_[index] || is_evaluator(frame, false)) return Role::Evaluator;
  if (in_interpreter(frame)) return next_activation_ < activations_.size() ? Role::CallsPython : Role::Interpreter;
  if (frame.info->module != nullptr) return Role::Other;

  const std::string& name = code_.catalog().jit_name(location);
  const bool calls_evaluator = index + 1 < native_.size() && is_evaluator(native_[index + 1], false);
  if (name.empty() ? calls_evaluator : name.starts_with(kOwnStub) && !name.starts_with(kOwnJit)) return Role::Stub;
  // The evaluator enters its JIT's code directly, or through one function of its own.
  const bool under_evaluator =
      index > 0 &&
      (evaluates_[index - 1] || (index > 1 && evaluates_[index - 2] && in_interpreter(native_[index - 1])));
  return under_evaluator && (name.empty() || name.starts_with(kOwnJit)) ? Role::CompiledPython : Role::Other;
}

void Merger::add_python_frames(std::size_t place) {
  for (; next_activation_ < activations_.size() && activations_[next_activation_].place == place; ++next_activation_) {
    const bool is_last = next_activation_ + 1 == activations_.size();
    const std::size_t end = is_last ? python_.size() : activations_[next_activation_ + 1].begin;
    for (std::size_t index = activations_[next_activation_].begin; index < end; ++index)
      merged_.push_back(python_[index]);
  }
}

void Merger::add_native_frame(std::size_t index) {
  const NativeFrame& frame = native_[index];
  if (frame.info == nullptr) {
    merged_.push_back({nullptr, "<unknown code>"});
  } else {
    const native::LocationId location = code_.locate(*frame.info);
    const Role role = role_of(index, location);
    if (role == Role::CompiledPython) merged_.push_back({nullptr, kJitMarker});
    merged_.push_back({nullptr, nullptr, {location, role}});
  }
  // It goes between the caller that was found and the first of the frames that needed a scan.
  if (frame.was_scanned && (index == 0 || !native_[index - 1].was_scanned)) {
    merged_.insert(merged_.end() - 1, {nullptr, kScanMarker});
  }
}

std::span<const MergedFrame> Merger::merge(const native::Threads::Thread* thread,
                                           std::span<const python::Thread*> states, bool is_exiting) {
  merged_.clear();
  if (is_exiting) merged_.push_back({nullptr, python::kShutdownMarker});
  list_python_frames(states);
  if (thread == nullptr || thread->state != State::Fresh) {
    merged_.insert(merged_.end(), python_.begin(), python_.end());
    merged_.push_back({nullptr, marker_of(thread != nullptr ? thread->state : State::Unstable)});
    return merged_;
  }
  if (!has_searched_) find_interpreter();
  const native::NativeStack& stack = thread->stack;
  native_.assign(stack.frames.rbegin(), stack.frames.rend());
  evaluates_.assign(native_.size(), false);
  if (!activations_.empty() && activations_.back().entry != 0) {
    place_by_address();
  } else {
    place_by_count(thread->status.running, stack.stop == Stop::Outermost);
  }

  const std::size_t root_markers = merged_.size();
  next_activation_ = 0;
  add_python_frames(0);
  if (const char* marker = marker_of(stack.stop)) {
    merged_.push_back({nullptr, marker});
  } else if (merged_.size() > root_markers) {
    merged_.push_back({nullptr, "<Python frames above are out of place>"});
  }
  for (std::size_t index = 0; index < native_.size(); ++index) {
    add_native_frame(index);
    add_python_frames(index + 1);
  }
  return merged_;
}

}  // namespace pystack
