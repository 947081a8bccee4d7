#include "python/runtime/runtime.h"

#include <algorithm>
#include <utility>

namespace pystack::python {
namespace {

// An interpreter is listed for longer than this before it runs its first frame.
constexpr Duration kListingPeriod = std::chrono::microseconds(100);

}  // namespace

Runtime::Runtime(Target& target, const FoundRuntime& found, StackTable& stacks)
    : address_(found.address),
      layout_(found.layout),
      stacks_(stacks),
      pages_(target),
      objects_(layout_, pages_),
      memory_(pages_),
      batch_(pages_) {}

// Copies all that the known interpreters need in one batch, then follows the target's list and has `step` work on
// each interpreter in it. In a steady process, that list is the one that we have.
template <class Step>
Read<void> Runtime::each_interpreter(Instant now, Step step) {
  if (now >= next_listing_) {
    batch_.add(memory_);
    next_listing_ = now + kListingPeriod;
  }
  for (const auto& interpreter : interpreters_) interpreter->stage(batch_, now);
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
      // It has ended. If a new one has not taken its address, its link is gone too, and we go on with those we know.
      place = interpreters_.erase(place);
      if (std::exchange(last_failed, address) == address)
        address = place == interpreters_.end() ? 0 : (*place)->address();
    }
  }
  interpreters_.erase(place, interpreters_.end());
  return {};
}

Read<void> Runtime::sample(Instant now, std::span<const Pid> paused) {
  return each_interpreter(now, [&](Interpreter& interpreter) { return interpreter.sample(batch_, paused); });
}

Read<std::vector<Pid>> Runtime::running_threads(Instant now) {
  std::vector<Pid> ids;
  TRY(each_interpreter(now, [&](Interpreter& interpreter) -> Read<void> {
    TRY(interpreter.glance());
    for (const Interpreter::Member& member : interpreter.members()) {
      const Pid tid = member.thread->tid().value_or(0);
      if (tid != 0 && interpreter.runs_python(*member.thread)) ids.push_back(tid);
    }
    return {};
  }));
  return ids;
}

}  // namespace pystack::python
