#include "python/inspect/call_identity.h"

#include <algorithm>

#include "python/inspect/bytecode.h"
#include "python/inspect/value_hasher.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxCallers = 4;
constexpr std::size_t kMaxVariables = 32;  // Of each frame.

}  // namespace

CallIdentity CallIdentity::of(const Variables& variables, std::span<const LiveFrame> frames) {
  const auto count_variables = [&](const LiveFrame& frame) {
    return std::min(variables.scope(*frame.code).variables.size(), kMaxVariables);
  };
  const LiveFrame& own = frames.back();
  const Bytecode& bytecode = bytecode_of(variables, *own.code);
  const Bytecode::Instruction instruction = bytecode.at(own.unit);
  // A coroutine stands at another instruction while it is suspended than while its callee runs.
  const bool may_repeat = instruction.may_repeat || own.code->is_resumable;
  ValueHasher lasting(variables);
  ValueHasher rebound(variables);
  lasting.add(own.address);
  lasting.add(own.code->address);
  for (std::size_t index = 0; index < count_variables(own); ++index) {
    if (!bytecode.is_rebound[index] || !may_repeat)
      (bytecode.is_rebound[index] ? rebound : lasting).add_with_value(variables.slot(own, index));
  }
  for (std::size_t distance = 1; distance <= kMaxCallers && distance < frames.size(); ++distance) {
    const LiveFrame& caller = frames[frames.size() - 1 - distance];
    lasting.add(caller.code->address + (caller.code->is_resumable ? 0 : caller.unit));
    if (distance == 1) lasting.add_loops(caller);
    for (std::size_t index = 0; index < count_variables(caller); ++index) {
      const Address object = variables.slot(caller, index);
      distance == 1 ? lasting.add_with_value(object) : lasting.add(object);
    }
  }
  return {lasting.hash(), instruction.name.empty() ? std::nullopt : std::optional(instruction.start), may_repeat,
          rebound.hash()};
}

}  // namespace pystack::python
