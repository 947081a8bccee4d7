#include "python/stack/heap_calls.h"

#include <utility>

namespace pystack::python {
namespace {

bool holds(const HeapFrame& frame, Address object, Mirror& copy) {
  const std::byte* slots = object == 0 ? nullptr : copy.peek(frame.operands, frame.operands_size());
  for (std::uint32_t offset = 0; slots != nullptr && offset < frame.operands_size(); offset += kWord) {
    if (load<Address>(slots + offset) == object) return true;
  }
  return false;
}

// A caller keeps the function on its value stack while the call lasts. Popped slots are not cleared, so a function is
// taken for the callee only if no other is there. To tell what each slot holds costs a read, so it is seldom done.
bool holds_function(const HeapPath& path, std::size_t index, Mirror& copy, const Objects& objects) {
  const HeapFrame& caller = path.frames()[index];
  CachedCode& callee = path.frames()[index - 1].code();
  constexpr int kEagerSearches = 16;  // Of every 256.
  CallHistory& history = history_of(callee);
  const CallSites& sites = path.sites(index);
  const bool is_there = holds(caller, history.function_object, copy);
  if (is_there && sites.is_known() && sites.includes(caller.code(), caller.frame.unit)) return true;
  const std::byte* slots = copy.peek(caller.operands, caller.operands_size());
  if (slots == nullptr || (!is_there && history.searches++ >= kEagerSearches)) return false;

  Address function = 0;
  for (std::uint32_t offset = 0; offset < caller.operands_size(); offset += kWord) {
    const auto object = load<Address>(slots + offset);
    if (object == function || !objects.has_type(object, "function")) continue;
    if (std::exchange(function, object) != 0) return false;
  }
  if (function == 0 || objects.member(function, objects.layout().function.code) != callee.address) return false;
  history.function_object = function;
  return true;
}

// Learns what the frame at `index` shows by itself about its call: the line, the operand and the context.
void learn_call(HeapPath& path, std::size_t index, Mirror& copy, const Objects& objects) {
  HeapFrame& caller = path.frames()[index];
  const HeapFrame& callee = path.frames()[index - 1];
  note_calling(caller.code(), caller.frame.unit);
  CallSites& sites = path.sites(index);
  const Action action = caller.frame.site().action;
  const bool is_known = sites.is_known() && sites.includes(caller.code(), caller.frame.unit);
  if (!is_known || (!sites.is_mentioned() && caller.history().callers.varies())) {
    const bool may_resume = action == Action::Resumes || passes_on_throw(caller.frame);
    const bool holds_callee = callee.code().is_resumable
                                  ? may_resume && holds(caller, callee.generator, copy)
                                  : action == Action::Calls && holds_function(path, index, copy, objects);
    if (!holds_callee && (!is_known || sites.is_through_operand)) return;
    if (holds_callee && !sites.is_mentioned() && !std::exchange(sites.is_through_operand, true)) sites.context = {};
  }
  sites.add(caller.code(), caller.frame.unit);
  caller.shows_call = true;
  if (const Address context = path.caller_code(index)) sites.context.note(context);
}

}  // namespace

void learn_calls(HeapPath& path, Mirror& copy, const Objects& objects) {
  const std::span<HeapFrame> frames = path.frames();
  for (std::size_t index = 0; index < frames.size(); ++index) {
    CallHistory& history = frames[index].history();
    if (const Address caller = path.caller_code(index); caller != 0 && !frames[index].is_caller_assumed) {
      history.callers.note(caller);
      if (index + 1 < frames.size()) history.caller_frame = frames[index + 1].frame.address;
    }
    if (index > 0 && frames[index].is_calling()) learn_call(path, index, copy, objects);
  }
}

}  // namespace pystack::python
