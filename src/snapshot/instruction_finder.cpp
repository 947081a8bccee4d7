#include "snapshot/instruction_finder.h"

#include <algorithm>

#include "arch/stack_loads.h"

namespace pystack {
namespace {

using python::kUnitSize;

// The contents of `co_code`, to 3.10. Returns 0 if that cannot be read.
Address bytecode_of(const python::Code& code, const python::Objects& objects) {
  const Read<Address> object = get(objects.memory(), code.address, objects.layout().code.bytecode_object);
  const Read<python::Objects::Data> data = object ? objects.bytes_data(*object) : fail(object.error());
  return data && data->length == kUnitSize * code.unit_count() ? data->address : 0;
}

}  // namespace

InstructionFinder::CodeNumber InstructionFinder::add(const python::ChainedFrame& frame,
                                                     const python::Objects& objects) {
  const python::Code& code = *frame.code;
  Known& known = codes_[reinterpret_cast<std::uintptr_t>(&code)];
  if (!known.code) known = {frame.code, static_cast<CodeNumber>(codes_.size())};
  Address start = known.bytecode;
  if (frame.owner == python::Owner::Heap) {
    if (start == 0) start = bytecode_of(code, objects);
  } else if (frame.unit < code.unit_count()) {
    start = frame.words.instruction - kUnitSize * frame.unit;
  }
  if (std::exchange(known.bytecode, start) == start) return known.number;

  const Address end = start + kUnitSize * code.unit_count();
  auto freed = ranges_.lower_bound(start);
  if (freed != ranges_.begin() && std::prev(freed)->second.end > start) --freed;
  while (freed != ranges_.end() && freed->first < end) freed = ranges_.erase(freed);
  ranges_[start] = {end, known.number, &code};
  return known.number;
}

std::optional<InstructionFinder::Found> InstructionFinder::at(Address address) const {
  const auto after = ranges_.upper_bound(address);
  if (after == ranges_.begin()) return std::nullopt;
  const auto& [start, range] = *std::prev(after);
  if (address >= range.end || (address - start) % kUnitSize != 0) return std::nullopt;
  return Found{range.number, {range.code, static_cast<std::uint32_t>((address - start) / kUnitSize)}};
}

void InstructionFinder::compare(const native::NativeFrame& evaluator, const python::ChainedFrame& frame) {
  const python::Code& code = *frame.code;
  for (std::size_t index = 0; index < agreements_.size(); ++index) {
    const std::optional<Found> found = at(evaluator.saved[index] - kUnitSize);
    if (!found || found->instruction.code != &code) continue;
    if (code.position_of(found->instruction.unit).line == code.position_of(frame.unit).line) ++agreements_[index];
  }
}

const std::vector<std::uint32_t>& InstructionFinder::slots_loaded_at(Address pc) {
  const auto [entry, is_new] = loaded_slots_.try_emplace(pc);
  std::array<std::byte, kStackLoadsWindow> code{};
  if (is_new && target_.read_into(pc, code)) entry.value() = stack_loads(code);
  return entry->second;
}

InstructionFinder::Candidates InstructionFinder::candidates_in(const native::NativeFrame& evaluator,
                                                               const native::NativeStack& stack,
                                                               const native::StackCopy& copy) {
  Candidates candidates{evaluator.saved, {}, evaluator.sp != stack.frames[0].sp || evaluator.pc != stack.frames[0].pc};
  if (!candidates.has_callee) return candidates;
  const std::vector<std::uint32_t>& offsets = slots_loaded_at(evaluator.pc);
  for (std::size_t index = 0; index < std::min(offsets.size(), candidates.slots.size()); ++index)
    candidates.slots[index] = copy.word(evaluator.sp + offsets[index]).value_or(0);
  return candidates;
}

std::optional<InstructionFinder::Found> InstructionFinder::find(const Candidates& candidates) {
  Address spilled = 0;
  for (const Address value : candidates.slots) {
    if (value > spilled && at(value - kUnitSize)) spilled = value;
  }
  calls_ += candidates.has_callee ? 1 : 0;
  const auto best = static_cast<std::size_t>(std::ranges::max_element(agreements_) - agreements_.begin());
  const Address in_register = agreements_[best] > 0 ? candidates.registers[best] : 0;
  const std::optional<Found> found = at(in_register - kUnitSize);
  // Of two pointers into one instruction, the higher is `next_instr`.
  constexpr Address kLongestInstruction = 10 * kUnitSize;
  if (found && in_register - spilled <= kLongestInstruction) return found;
  if (spilled != 0 && (!found || spilled - in_register <= kLongestInstruction)) ++spilled_;
  const bool build_spills = 4 * spilled_ > calls_;
  if (found && !build_spills) return found;
  if (spilled != 0) return at(spilled - kUnitSize);
  // The register may point at the instruction or past it, so it counts only if both are on one line.
  const std::optional<Found> next = at(in_register);
  if (!found || !next || next->number != found->number) return std::nullopt;
  const python::Code& code = *found->instruction.code;
  return code.position_of(found->instruction.unit).line == code.position_of(next->instruction.unit).line ? next
                                                                                                         : std::nullopt;
}

void InstructionFinder::clear() {
  codes_.clear();
  ranges_.clear();
}

std::uint64_t line_of(InstructionFinder::CodeNumber number, Instruction instruction) {
  const auto& [code, unit] = instruction;
  return unit < code->unit_count() ? pair_key(number, static_cast<std::uint32_t>(code->position_of(unit).line)) : 0;
}

std::uint64_t line_of(const std::optional<InstructionFinder::Found>& found) {
  return found ? line_of(found->number, found->instruction) : 0;
}

}  // namespace pystack
