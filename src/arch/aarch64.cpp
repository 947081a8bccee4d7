#include "arch/aarch64.h"

#include <algorithm>

namespace pystack::aarch64 {
namespace {

constexpr std::size_t kInstructionSize = 4;
constexpr int kInstructionsBefore = kBytesBefore / kInstructionSize;
constexpr int kInstructionsAfter = kBytesAfter / kInstructionSize;

struct Instruction {
  std::uint32_t word;

  [[nodiscard]] bool is(std::uint32_t mask, std::uint32_t value) const { return (word & mask) == value; }
  [[nodiscard]] unsigned bits(unsigned first, unsigned count) const { return word >> first & ((1U << count) - 1); }
  [[nodiscard]] std::int64_t signed_bits(unsigned first, unsigned count) const {
    return static_cast<std::int32_t>(word << (32 - first - count)) >> (32 - count);
  }

  [[nodiscard]] unsigned result() const { return bits(0, 5); }
  [[nodiscard]] unsigned base() const { return bits(5, 5); }

  // nop, bti, and the instructions that sign and authenticate a return address, such as paciasp.
  [[nodiscard]] bool is_hint() const { return is(0xFFFFF01F, 0xD503201F); }
  [[nodiscard]] bool is_direct_call() const { return is(0xFC000000, 0x94000000); }
  // blr, blraa and the like.
  [[nodiscard]] bool is_indirect_call() const { return is(0xFEFFF000, 0xD63F0000); }
  // ret, retaa and retab.
  [[nodiscard]] bool is_return() const { return word == 0xD65F03C0 || is(0xFFFFFBFF, 0xD65F0BFF); }
  // br x16 and br x17. The ABI reserves those two registers for PLT entries and linker veneers.
  [[nodiscard]] bool is_jump_of_stub() const { return is(0xFFFFFFDF, 0xD61F0200); }
  [[nodiscard]] bool is_adrp() const { return is(0x9F000000, 0x90000000); }
  [[nodiscard]] bool is_load_of_word() const { return is(0xFFC00000, 0xF9400000); }
  [[nodiscard]] bool adds_constant() const { return is(0xBF800000, 0x91000000); }
  [[nodiscard]] bool computes_with_constant() const { return is(0x1C000000, 0x10000000); }
  [[nodiscard]] bool computes_with_registers() const { return is(0x0E000000, 0x0A000000); }
  [[nodiscard]] bool computes_with_vectors() const { return is(0x0E000000, 0x0E000000); }
  [[nodiscard]] bool transfers_pair() const { return is(0x3A000000, 0x28000000); }
  [[nodiscard]] bool transfers_one() const { return is(0x3A000000, 0x38000000); }
  [[nodiscard]] bool loads_literal() const { return is(0x3B000000, 0x18000000); }

  [[nodiscard]] std::int64_t added_constant() const {
    const std::int64_t amount = std::int64_t{bits(10, 12)} << 12 * bits(22, 1);
    return bits(30, 1) != 0 ? -amount : amount;
  }

  // Register 31 is sp only in these instructions. In the others it is the zero register.
  [[nodiscard]] bool writes_stack_pointer() const {
    const bool is_arithmetic = is(0x3F000000, 0x11000000) || is(0x3FE00000, 0x0B200000);
    const bool is_logic = is(0x1F800000, 0x12000000) && bits(29, 2) != 3;
    return result() == kStackPointer && (is_arithmetic || is_logic);
  }
};

// Index 0 is the instruction at the address that `code` surrounds.
Instruction instruction_at(const Surroundings& code, int index) {
  const auto place = static_cast<std::size_t>(kInstructionsBefore + index) * kInstructionSize;
  return {load<std::uint32_t>(std::as_bytes(std::span(code)).data() + place)};
}

// A load or a store, of one register or of two.
struct Transfer {
  bool is_load = false;
  bool is_general = false;  // Not of vector registers.
  bool is_of_words = false;
  bool is_pair = false;
  std::optional<std::int64_t> offset;  // From the base register. Nullopt if it is not a constant.
  std::int64_t change = 0;             // What pre- or post-indexing adds to the base register.
};

Transfer transfer_of(Instruction next) {
  Transfer transfer;
  transfer.is_general = next.bits(26, 1) == 0;
  transfer.is_pair = next.transfers_pair();
  const unsigned size = next.bits(30, 2);
  transfer.is_of_words = transfer.is_general && size == (transfer.is_pair ? 2 : 3);
  transfer.is_load = next.bits(22, transfer.is_pair ? 1 : 2) != 0;
  if (!transfer.is_pair && next.bits(24, 1) != 0) {
    transfer.offset = std::int64_t{next.bits(10, 12)} << size;
  } else if (!transfer.is_pair && next.bits(21, 1) != 0) {
    transfer.is_load |= next.bits(10, 2) != 2;  // An atomic operation.
  } else {
    constexpr unsigned kAfter = 1;
    constexpr unsigned kBefore = 3;
    const unsigned indexing = next.bits(transfer.is_pair ? 23 : 10, 2);
    const std::int64_t scale = 4 << (transfer.is_general ? size / 2 : size);
    const std::int64_t distance = transfer.is_pair ? next.signed_bits(15, 7) * scale : next.signed_bits(12, 9);
    transfer.offset = indexing == kAfter ? 0 : distance;
    transfer.change = indexing == kAfter || indexing == kBefore ? distance : 0;
  }
  return transfer;
}

class PrologueReader {
 public:
  [[nodiscard]] const Prologue& prologue() const { return prologue_; }

  // Applies one instruction. Returns false if the frame's layout is unknown after it.
  bool follow(Instruction next) {
    if (next.is_hint()) return true;
    if (next.is_direct_call() || next.is_indirect_call()) return overwrite(kReturnAddress);
    if (next.transfers_pair() || next.transfers_one()) return follow_transfer(next);
    if (next.adds_constant() && next.base() == kStackPointer) {
      if (next.result() == kStackPointer) return grow(-next.added_constant());
      if (!overwrite(next.result())) return false;
      if (next.result() == kFramePointer) prologue_.frame_pointer = prologue_.size - next.added_constant();
      return true;
    }
    if (next.loads_literal()) return next.bits(26, 1) != 0 || overwrite(next.result());
    if (next.computes_with_vectors()) return next.result() < kFramePointer;  // A few write a general register.
    return (next.computes_with_constant() || next.computes_with_registers()) && !next.writes_stack_pointer() &&
           overwrite(next.result());
  }

 private:
  bool grow(std::int64_t amount) {
    prologue_.size += amount;
    return prologue_.size >= 0;
  }

  bool overwrite(unsigned number) {
    if (number == kFramePointer) prologue_.frame_pointer = 0;
    overwritten_ |= 1U << number;
    return number != kReturnAddress || prologue_.saved[number] != 0;
  }

  // Notes a load or a store of a register. `depth` is 0 for memory outside the frame.
  bool move(unsigned number, bool is_load, std::int64_t depth) {
    std::int64_t& saved = prologue_.saved[number];
    if (!is_load) {
      if (saved == 0 && (overwritten_ >> number & 1) == 0) saved = depth;
      return true;
    }
    if (!overwrite(number)) return false;
    if (depth != 0 && saved == depth) {
      saved = 0;
      overwritten_ &= ~(1U << number);
    }
    return true;
  }

  bool follow_transfer(Instruction next) {
    const Transfer transfer = transfer_of(next);
    const bool on_stack = next.base() == kStackPointer;
    const std::int64_t depth =
        on_stack && transfer.is_of_words && transfer.offset ? prologue_.size - *transfer.offset : 0;
    const auto move_at = [&](unsigned number, std::int64_t place) {
      return move(number, transfer.is_load, std::max<std::int64_t>(place, 0));
    };
    if (transfer.is_general && !move_at(next.result(), depth)) return false;
    if (transfer.is_general && transfer.is_pair && !move_at(next.bits(10, 5), depth - 8)) return false;
    return transfer.change == 0 || (on_stack ? grow(-transfer.change) : overwrite(next.base()));
  }

  Prologue prologue_;
  std::uint32_t overwritten_ = 0;
};

}  // namespace

Registers from_linux(const LinuxRegisters& words) {
  Registers registers;
  for (unsigned number = 0; number < kRegisterCount; ++number) registers.set(number, words[number]);
  return registers;
}

std::optional<Address> call_before(const Surroundings& code, Address address) {
  if (address % kInstructionSize != 0) return std::nullopt;
  const Instruction last = instruction_at(code, -1);
  if (last.is_direct_call()) return address + static_cast<Address>(last.signed_bits(0, 26) - 1) * kInstructionSize;
  return last.is_indirect_call() ? std::optional<Address>(0) : std::nullopt;
}

Address pointer_of_stub(const Surroundings& code, Address address) {
  const int first = instruction_at(code, 0).is_hint() ? 1 : 0;
  const Instruction page = instruction_at(code, first);
  const Instruction fetch = instruction_at(code, first + 1);
  if (!page.is_adrp() || !fetch.is_load_of_word() || fetch.base() != page.result()) return 0;
  int last = first + 2;
  while (last < kInstructionsAfter - 1 &&
         (instruction_at(code, last).is_hint() || instruction_at(code, last).adds_constant())) {
    ++last;
  }
  const Instruction jump = instruction_at(code, last);
  if (!jump.is_jump_of_stub() || jump.base() != fetch.result()) return 0;
  // adrp counts in 4 KiB, whatever the size of a page.
  const Address here = (address + static_cast<Address>(first) * kInstructionSize) >> 12;
  return ((here + static_cast<Address>(page.signed_bits(5, 19) * 4 + page.bits(29, 2))) << 12) +
         fetch.bits(10, 12) * kWord;
}

// On aarch64 the PLT has no unwind table, so the jump in a PLT entry is treated like a return.
std::optional<Prologue> frame_at_exit(const Surroundings& code) {
  constexpr std::uint32_t kPushOfLazyBinding = 0xA9BF7BF0;  // stp x16, x30, [sp, #-16]!
  Prologue frame;
  frame.is_complete = true;
  for (int index = -1; index >= -kInstructionsBefore && !instruction_at(code, index).is_jump_of_stub(); --index) {
    if (instruction_at(code, index).word == kPushOfLazyBinding) frame.size = 2 * kWord;
  }
  for (int index = 0; index < kInstructionsAfter; ++index) {
    const Instruction next = instruction_at(code, index);
    if (next.is_return() || next.is_jump_of_stub()) return frame;
    if (next.adds_constant() && next.result() == kStackPointer && next.base() == kStackPointer) {
      if (next.added_constant() < 0) break;
      frame.size += next.added_constant();
    } else if (!next.is_hint()) {
      const bool is_of_stub = next.is_adrp() || next.is_load_of_word() || next.adds_constant();
      if (!is_of_stub || (next.result() != 16 && next.result() != 17)) break;
    }
  }
  return std::nullopt;
}

// Linux's `rt_sigframe` is a `siginfo` and a `ucontext`, whose `sigcontext` begins with the address of the fault.
std::optional<std::int64_t> signal_context(const Surroundings& code) {
  constexpr std::uint32_t kNumberOfSigreturn = 0xD2801168;  // mov x8, #139
  constexpr std::uint32_t kSystemCall = 0xD4000001;
  for (const int first : {0, -1}) {
    if (instruction_at(code, first).word == kNumberOfSigreturn && instruction_at(code, first + 1).word == kSystemCall) {
      return 128 + 176 + 8;
    }
  }
  return std::nullopt;
}

Prologue read_prologue(std::span<const std::byte> code) {
  PrologueReader reader;
  Prologue result;
  result.is_complete = code.size() % kInstructionSize == 0;
  for (; code.size() >= kInstructionSize; code = code.subspan(kInstructionSize)) {
    const Instruction next{load<std::uint32_t>(code.data())};
    if (result.is_complete && reader.follow(next)) {
      result = reader.prologue();
      result.is_complete = true;
      continue;
    }
    result.is_complete = false;
    if (next.writes_stack_pointer() && !(next.adds_constant() && next.added_constant() >= 0)) result.may_grow = true;
  }
  return result;
}

}  // namespace pystack::aarch64
