#include "python/runtime/runtime.h"

#include <algorithm>
#include <utility>

namespace pystack::python {
namespace {

// A new interpreter is in `interpreters.head` for longer than this before it runs its first frame.
constexpr Duration kListingPeriod = std::chrono::microseconds(100);

}  // namespace

Runtime::Runtime(Target& target, const FoundRuntime& found, StackTable& stacks)
    : address_(found.address),
      layout_(found.layout),
      stacks_(stacks),
      pages_(target),
      objects_(layout_, pages_),
      memory_(pages_),
      batch_(pages_),
      is_standalone_(found.is_standalone),
      shutdown_tracker_(objects_, found.is_standalone) {}

// Copies what the known interpreters need in one batch, then follows `interpreters.head` and calls `step` for each
// interpreter in that list. In a steady process the list is unchanged, so nothing more is read.
template <class Step>
Read<void> Runtime::each_interpreter(Instant now, Step step) {
  ++revision_;
  if (now >= next_listing_) {
    batch_.add(memory_);
    next_listing_ = now + kListingPeriod;
  }
  for (const auto& interpreter : interpreters_) interpreter->add_to_batch(batch_, now);
  TRY(batch_.read());

  TRY_SET(Address address, get(memory_, address_, layout_.runtime.interpreters));
  auto place = interpreters_.begin();
  Address last_failed = 0;
  for (std::size_t count = 0; address != 0 && count < kMaxInterpreters; ++count) {
    const auto is_there = [&](const auto& interpreter) { return interpreter->address() == address; };
    if (const auto known = std::find_if(place, interpreters_.end(), is_there); known != interpreters_.end()) {
      std::rotate(place, known, known + 1);
    } else if (std::none_of(interpreters_.begin(), place, is_there)) {
      place = interpreters_.insert(place, std::make_unique<Interpreter>(address_, address, objects_, stacks_));
    } else {
      break;
    }
    const Read<void> outcome = step(**place);
    if (!outcome && (outcome.error() == Fault::ProcessGone || outcome.error() == Fault::Denied)) return outcome;
    if (outcome) {
      address = (*place++)->next();
    } else {
      // The interpreter has ended. We try its address once more, since a new one may be there. If that fails too, its
      // `next` is lost, and we go on with the interpreters that we know.
      place = interpreters_.erase(place);
      if (std::exchange(last_failed, address) == address)
        address = place == interpreters_.end() ? 0 : (*place)->address();
    }
  }
  interpreters_.erase(place, interpreters_.end());
  return {};
}

void Runtime::mark_shutdown() {
  const Address finalizing = get(memory_, address_, layout_.runtime.finalizing).value_or(0);
  Thread* thread = nullptr;
  if (!interpreters_.empty() && interpreters_.back()->id() == 0) {
    const Interpreter& main = *interpreters_.back();
    thread = shutdown_tracker_.find_thread(main, finalizing);
    if (Thread* before = shutdown_state_ != 0 ? main.find_thread(shutdown_state_) : nullptr)
      before->set_shutting_down(before == thread);
    if (const Thread* known = thread != nullptr ? thread : main.first_thread())
      main_thread_ = {known->tid().value_or(0), known->state().ident};
  }
  if (thread != nullptr) thread->set_shutting_down(true);
  shutdown_state_ = thread != nullptr ? thread->address() : 0;

  // `_finalizing` stays set until the process exits.
  exiting_thread_.reset();
  if (!is_standalone_ || finalizing == 0 || thread != nullptr) return;
  exiting_thread_ = {main_thread_.tid != 0 ? main_thread_.tid : pages_.target().main_thread(), main_thread_.ident,
                     stacks_.push(kEmptyStack, stacks_.intern_label(FrameKind::Marker, kShutdownMarker))};
}

Read<void> Runtime::sample(Instant now, std::span<const Pid> paused) {
  TRY(each_interpreter(now, [&](Interpreter& interpreter) { return interpreter.sample(batch_, paused); }));
  mark_shutdown();
  const auto marks_collector = [](const auto& interpreter) { return interpreter->marks_collector(); };
  if (shutdown_state_ != 0 || exiting_thread_ ||
      std::any_of(interpreters_.begin(), interpreters_.end(), marks_collector))
    last_marked_ = revision_;
  return {};
}

Read<std::vector<Pid>> Runtime::running_threads(Instant now) {
  std::vector<Pid> ids;
  TRY(each_interpreter(now, [&](Interpreter& interpreter) -> Read<void> {
    TRY(interpreter.refresh_running_threads());
    for (const Interpreter::Member& member : interpreter.members()) {
      const Pid tid = member.thread->tid().value_or(0);
      if (tid != 0 && interpreter.runs_python(*member.thread)) ids.push_back(tid);
    }
    return {};
  }));
  return ids;
}

}  // namespace pystack::python
