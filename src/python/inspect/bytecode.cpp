#include "python/inspect/bytecode.h"

#include <algorithm>
#include <array>
#include <bit>

namespace pystack::python {
namespace {

constexpr std::int64_t kMaxDepth = 1 << 24;

struct Decoded {
  std::uint8_t opcode = 0;
  std::uint32_t argument = 0;
  std::size_t end = 0;  // The unit after its inline cache. Zero where no known instruction begins.
};

std::array<std::string_view, 256> split_names(std::string_view text) {
  std::array<std::string_view, 256> names;
  for (std::string_view& name : names) {
    name = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), name.size() + 1));
  }
  return names;
}

// Indexed by unit.
std::vector<Decoded> split_instructions(const Layout& layout, std::span<const std::byte> units) {
  std::vector<Decoded> found(units.size() / 2);
  std::uint32_t high_bits = 0;
  for (std::size_t unit = 0; unit < found.size(); unit = found[unit].end) {
    const auto opcode = load<std::uint8_t>(&units[2 * unit]);
    if (layout.action_of(opcode) == Action::Unknown) break;
    found[unit] = {opcode, high_bits << 8 | load<std::uint8_t>(&units[2 * unit + 1]),
                   std::min(found.size(), unit + layout.units_of(opcode))};
    high_bits = static_cast<Argument>(layout.arguments[opcode]) == Argument::Extension ? found[unit].argument : 0;
  }
  return found;
}

std::int64_t effect_of_argument(const Layout& layout, const Decoded& instruction) {
  const std::int64_t argument = instruction.argument;
  switch (static_cast<ArgumentEffect>(layout.instructions.argument_effects[instruction.opcode])) {
    case ArgumentEffect::Pushes: return argument;
    case ArgumentEffect::Pops: return -argument;
    case ArgumentEffect::PopsPairs: return -2 * argument;
    case ArgumentEffect::PushesIfOdd: return argument & 1;
    case ArgumentEffect::PopsIfOdd: return -(argument & 1);
    case ArgumentEffect::PopsForFlags: return -std::popcount(instruction.argument & 15);
    case ArgumentEffect::PopsFormat: return -(argument >> 2 & 1);
    case ArgumentEffect::PushesByBytes: return (argument & 255) + (argument >> 8);
    case ArgumentEffect::None: break;
  }
  return 0;
}

// The unit to which it may jump. A result past the end stands for none.
std::size_t target_of(const Layout& layout, const Decoded& instruction, Flow flow) {
  // Like `f_lasti`, the argument of a jump counts bytes before 3.10.
  const std::size_t units = instruction.argument / static_cast<std::size_t>(std::max(layout.frame.steps_per_unit, 1));
  if (flow == Flow::BranchesForward || flow == Flow::JumpsForward) return instruction.end + units;
  if (flow == Flow::BranchesBack || flow == Flow::JumpsBack) return instruction.end - units;
  return flow == Flow::BranchesTo || flow == Flow::JumpsTo ? units : SIZE_MAX;
}

// Follows every way through the code once, as the compiler does to find `co_stacksize`.
void find_depths(const Layout& layout, const std::vector<Decoded>& decoded, std::span<const Scope::Handler> handlers,
                 Bytecode& bytecode) {
  std::vector<std::pair<std::size_t, std::int64_t>> pending{{0, 0}};  // A unit, and the depth before it.
  for (const Scope::Handler& handler : handlers)
    pending.emplace_back(handler.target, std::int64_t{handler.depth} + (handler.saves_lasti ? 2 : 1));
  while (!pending.empty()) {
    const auto [unit, before] = pending.back();
    pending.pop_back();
    if (unit >= decoded.size() || decoded[unit].end == 0 || bytecode.at_unit[unit].depth >= 0) continue;
    const Decoded& instruction = decoded[unit];
    // A generator's first instruction pops a value that none has pushed.
    const auto after = [&, depth = before](std::string_view effects) {
      const std::int64_t effect = effects[instruction.opcode] - 'M' + effect_of_argument(layout, instruction);
      return std::clamp<std::int64_t>(depth + effect, 0, kMaxDepth);
    };
    const std::int64_t depth = after(layout.instructions.effects);
    for (std::size_t covered = unit; covered < instruction.end; ++covered)
      bytecode.at_unit[covered].depth = static_cast<std::int32_t>(depth);
    const auto flow = static_cast<Flow>(layout.instructions.flows[instruction.opcode]);
    pending.emplace_back(target_of(layout, instruction, flow), after(layout.instructions.jump_effects));
    if (flow != Flow::Ends && flow != Flow::JumpsForward && flow != Flow::JumpsBack && flow != Flow::JumpsTo)
      pending.emplace_back(instruction.end, depth);
  }
}

void mark_loops(const Layout& layout, const std::vector<Decoded>& decoded, std::span<const Scope::Handler> handlers,
                Bytecode& bytecode) {
  std::size_t earliest = SIZE_MAX;  // That any instruction from the present one on may go back to.
  auto handler = handlers.rbegin();
  for (std::size_t unit = decoded.size(); unit-- > 0;) {
    for (; handler != handlers.rend() && handler->end > unit; ++handler)
      earliest = std::min<std::size_t>(earliest, handler->target);
    if (decoded[unit].end == 0) continue;
    const auto flow = static_cast<Flow>(layout.instructions.flows[decoded[unit].opcode]);
    earliest = std::min(earliest, target_of(layout, decoded[unit], flow));
    // In 3.8, END_FINALLY returns to a place that lies on the value stack.
    if (bytecode.at_unit[unit].name == "END_FINALLY") earliest = 0;
    for (std::size_t covered = unit; covered < decoded[unit].end; ++covered)
      bytecode.at_unit[covered].may_repeat = earliest <= unit;
  }
}

// In 3.8, the body of a `finally` has one or six values under it, depending on how it was entered.
void forget_depths_in_finally(Bytecode& bytecode) {
  int nesting = 0;
  for (Bytecode::Instruction& instruction : bytecode.at_unit) {
    if (instruction.name == "BEGIN_FINALLY") ++nesting;
    if (instruction.name == "END_FINALLY") nesting = std::max(nesting - 1, 0);
    if (nesting > 0) instruction.depth = Bytecode::kUnknownDepth;
  }
}

void mark_rebound(std::string_view name, std::uint32_t argument, std::vector<bool>& is_rebound) {
  const auto mark = [&](std::uint32_t index) {
    if (index < is_rebound.size()) is_rebound[index] = true;
  };
  if (name == "STORE_FAST" || name == "DELETE_FAST" || name == "LOAD_FAST_AND_CLEAR") mark(argument);
  // These two have a variable in each half of their argument.
  if (name == "STORE_FAST_LOAD_FAST" || name == "STORE_FAST_STORE_FAST") mark(argument >> 4);
  if (name == "STORE_FAST_STORE_FAST") mark(argument & 15);
}

}  // namespace

Bytecode Bytecode::decode(const Layout& layout, std::span<const std::byte> units,
                          std::span<const Scope::Handler> handlers, std::size_t variables) {
  const std::array<std::string_view, 256> names = split_names(layout.instructions.names);
  const std::vector<Decoded> decoded = split_instructions(layout, units);
  Bytecode bytecode{std::vector<Instruction>(decoded.size()), std::vector<bool>(variables)};
  std::size_t unit = 0;
  while (unit < decoded.size() && decoded[unit].end != 0) {
    const Decoded& instruction = decoded[unit];
    mark_rebound(names.at(instruction.opcode), instruction.argument, bytecode.is_rebound);
    const Instruction entry{names.at(instruction.opcode), kUnknownDepth, static_cast<std::uint32_t>(unit)};
    while (unit < instruction.end) bytecode.at_unit[unit++] = entry;
  }
  if (unit < decoded.size() || decoded.empty()) {
    bytecode.is_rebound.assign(variables, true);
  } else {
    mark_loops(layout, decoded, handlers, bytecode);
  }
  find_depths(layout, decoded, handlers, bytecode);
  forget_depths_in_finally(bytecode);
  return bytecode;
}

const Bytecode& bytecode_of(const Variables& variables, CachedCode& code) {
  if (code.bytecode) return *code.bytecode;
  const Scope& scope = variables.scope(code);
  const auto units = read_bytecode(variables.objects(), code.address).value_or(std::vector<std::byte>());
  code.bytecode = std::make_shared<Bytecode>(
      Bytecode::decode(variables.objects().layout(), units, scope.handlers, scope.variables.size()));
  return *code.bytecode;
}

}  // namespace pystack::python
