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

// What a caller's value stack says about its callee.
enum class Operand : std::uint8_t { IsCallee, IsAnother, IsMissing };

// A caller keeps the function on its value stack while the call lasts. Popped slots are not cleared, so a function is
// taken for the callee only if no other is there. To tell what each slot holds costs a read, so it is seldom done, and
// meanwhile any other function object counts as another callee.
Operand find_function(const HeapPath& path, std::size_t index, Mirror& copy, const Objects& objects) {
  constexpr std::uint8_t kEagerSearches = 32;  // Of every 256.
  const HeapFrame& caller = path.frames()[index];
  CallHistory& history = path.frames()[index - 1].history();
  const bool is_there = holds(caller, history.function_object, copy);
  const CallSites& sites = path.sites(index);
  if (is_there && sites.is_known_at(caller.code(), caller.frame.unit)) return Operand::IsCallee;
  const std::byte* slots = copy.peek(caller.operands, caller.operands_size());
  if (slots == nullptr || (!is_there && history.searches++ >= kEagerSearches)) return Operand::IsAnother;

  Address function = 0;
  for (std::uint32_t offset = 0; offset < caller.operands_size(); offset += kWord) {
    const auto object = load<Address>(slots + offset);
    if (object == function || !objects.has_type(object, "function")) continue;
    if (std::exchange(function, object) != 0) return Operand::IsMissing;
  }
  if (function == 0) return Operand::IsMissing;
  if (objects.member(function, objects.layout().function.code) != path.frames()[index - 1].code().address)
    return Operand::IsAnother;
  history.function_object = function;
  return Operand::IsCallee;
}

// A loop keeps its generator on the value stack all through its body, so only the instruction that resumes it counts.
// A generator that passes on a `throw` stands just before that one.
Operand find_operand(const HeapPath& path, std::size_t index, Mirror& copy, const Objects& objects) {
  const HeapFrame& caller = path.frames()[index];
  const HeapFrame& callee = path.frames()[index - 1];
  const Action action = caller.frame.site().action;
  if (!callee.code().is_resumable)
    return action == Action::Calls ? find_function(path, index, copy, objects) : Operand::IsMissing;
  const bool resumes = action == Action::Resumes || (action == Action::Inert && caller.code().is_resumable);
  return resumes && holds(caller, callee.generator, copy) ? Operand::IsCallee : Operand::IsMissing;
}

// Learns what the frame at `index` shows by itself about its call: the line, the operand and the context.
void learn_call(HeapPath& path, std::size_t index, Mirror& copy, const Objects& objects) {
  const HeapFrame& caller = path.frames()[index];
  note_calling(caller.code(), caller.frame.unit);
  CallSites& sites = path.sites(index);
  const bool is_known = sites.is_known_at(caller.code(), caller.frame.unit);
  if (is_known && (sites.is_mentioned() || !caller.history().callers.varies())) return learn_proven_call(path, index);

  const Operand operand = find_operand(path, index, copy, objects);
  if (operand == Operand::IsCallee && !sites.is_mentioned() && !std::exchange(sites.is_through_operand, true))
    sites.context = {};
  if (operand == Operand::IsCallee || (is_known && !sites.is_through_operand)) return learn_proven_call(path, index);
  // A context that can never be proven must still keep another from counting as the only one.
  if (operand == Operand::IsMissing && is_known && path.caller_code(index) != 0)
    sites.context.note(path.caller_code(index));
}

}  // namespace

void learn_proven_call(HeapPath& path, std::size_t index) {
  HeapFrame& caller = path.frames()[index];
  CallSites& sites = path.sites(index);
  sites.add(caller.code(), caller.frame.unit);
  caller.shows_call = true;
  if (const Address context = path.caller_code(index)) sites.context.note(context);
}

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
