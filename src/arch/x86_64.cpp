#include "arch/x86_64.h"

#include "base/byte_cursor.h"

namespace pystack::x86_64 {
namespace {

// The address that the instruction ending at `code[end]` refers to by a 32-bit displacement in its last four bytes.
Address relative_address(const Surroundings& code, Address address, std::size_t end) {
  const auto distance = load<std::int32_t>(std::as_bytes(std::span(code)).data() + end - 4);
  return address + end - kBytesBefore + static_cast<Address>(distance);
}

// The size of an operand that begins with these two bytes: ModRM, SIB and displacement.
constexpr std::size_t operand_size(std::uint8_t modrm, std::uint8_t sib) {
  const int mode = modrm >> 6;
  if (mode == 3) return 1;
  const bool has_sib = (modrm & 7) == 4;
  const bool is_long = mode == 2 || (mode == 0 && ((has_sib ? sib : modrm) & 7) == 5);
  return std::size_t{has_sib ? 2U : 1U} + (is_long ? 4 : static_cast<std::size_t>(mode));
}

Prologue frame_at_entry() {
  Prologue frame;
  frame.size = frame.saved[kReturnAddress] = kWord;
  return frame;
}

class PrologueReader {
 public:
  // Interprets instructions up to the end of `code`, a branch, or an unknown instruction.
  static Prologue read(std::span<const std::byte> code) {
    PrologueReader reader(code);
    Prologue result = reader.prologue_;
    bool understood = true;
    while (understood && !reader.code_.at_end()) {
      understood = reader.follow() && !reader.code_.overran();
      if (understood) result = reader.prologue_;
    }
    result.is_complete = understood;
    // Searches the rest for the opcode and ModRM byte of `sub rsp, N`.
    for (std::uint8_t before = 0, byte = 0; !reader.code_.at_end(); before = byte) {
      byte = reader.code_.next();
      if ((before == 0x81 || before == 0x83) && byte == 0xEC) result.may_grow = true;
    }
    return result;
  }

 private:
  explicit PrologueReader(std::span<const std::byte> code) : code_(code) {}

  bool skip(std::size_t count) {
    while (count-- > 0) code_.next();
    return true;
  }

  bool skip_operand(std::uint8_t modrm) {
    const bool has_sib = modrm >> 6 != 3 && (modrm & 7) == 4;
    return skip(operand_size(modrm, has_sib ? code_.next() : 0) - (has_sib ? 2 : 1));
  }

  bool push_or_pop(std::uint8_t opcode, std::uint8_t rex) {
    constexpr std::array<unsigned, 8> kLowRegisters{0, 2, 1, 3, 7, 6, 4, 5};
    const unsigned number = (rex & 1) != 0 ? 8 + (opcode & 7U) : kLowRegisters[opcode & 7U];
    std::int64_t& saved = prologue_.saved[number];
    if (opcode < 0x58) {
      prologue_.size += 8;
      if (saved == 0) saved = prologue_.size;
      return true;
    }
    if (saved == prologue_.size) saved = 0;
    if (number == kFramePointer) prologue_.frame_pointer = 0;
    prologue_.size -= 8;
    return number != kStackPointer;
  }

  bool add_to_stack_pointer(std::uint8_t opcode, std::uint8_t rex) {
    const std::uint8_t modrm = code_.next();
    if (rex != 0x48 || (modrm != 0xEC && modrm != 0xC4)) return false;
    std::uint32_t amount = code_.next();
    for (int shift = 8; opcode == 0x81 && shift < 32; shift += 8) amount |= std::uint32_t{code_.next()} << shift;
    const std::int64_t change = opcode == 0x81 ? static_cast<std::int32_t>(amount) : static_cast<std::int8_t>(amount);
    prologue_.size += modrm == 0xEC ? change : -change;
    return true;
  }

  // Moves and arithmetic, which compilers mix into a prologue. Bit 1 of the opcode says which operand is written.
  bool move(std::uint8_t opcode, std::uint8_t rex) {
    const std::uint8_t modrm = code_.next();
    if (rex == 0x48 && ((opcode == 0x89 && modrm == 0xE5) || (opcode == 0x8B && modrm == 0xEC))) {
      prologue_.frame_pointer = prologue_.size;
      return true;
    }
    const bool writes_operand = (opcode & 2) == 0 && opcode != 0x8D;
    if (writes_operand && modrm >> 6 != 3) return skip_operand(modrm);
    const int written = writes_operand ? (modrm & 7) | (rex & 1) << 3 : (modrm >> 3 & 7) | (rex & 4) << 1;
    if (written == 5) prologue_.frame_pointer = 0;
    return written != 4 && skip_operand(modrm);
  }

  bool follow() {
    std::uint8_t opcode = code_.next();
    const bool has_prefix = opcode == 0x66 || opcode == 0xF2 || opcode == 0xF3;
    if (has_prefix) opcode = code_.next();
    const std::uint8_t rex = (opcode & 0xF0) == 0x40 ? opcode : 0;
    if (rex != 0) opcode = code_.next();
    if (opcode == 0x0F) {
      // endbr64, nop, and moves of vector registers.
      constexpr std::array<std::uint8_t, 10> kHarmless{0x10, 0x11, 0x1E, 0x1F, 0x28, 0x29, 0x57, 0x6E, 0x6F, 0xEF};
      const std::uint8_t second = code_.next();
      for (const std::uint8_t harmless : kHarmless) {
        if (second == harmless) return skip_operand(code_.next());
      }
    }
    if (has_prefix) return false;
    if ((opcode & 0xF0) == 0x50) return push_or_pop(opcode, rex);
    if ((opcode & 0xF8) == 0xB8) return opcode != 0xBC && skip((rex & 8) != 0 ? 8 : 4);  // A constant to a register.
    switch (opcode) {
      case 0x81:
      case 0x83: return add_to_stack_pointer(opcode, rex);
      case 0x31:
      case 0x63:
      case 0x89:
      case 0x8B:
      case 0x8D: return move(opcode, rex);
      case 0x90: return true;
      case 0xE8: return skip(4);
      case 0xFF: {
        const std::uint8_t modrm = code_.next();
        return (modrm & 0x38) == 0x10 && skip_operand(modrm);  // A call.
      }
      default: return false;
    }
  }

  ByteCursor code_;
  Prologue prologue_ = frame_at_entry();
};

}  // namespace

Registers from_linux(const LinuxRegisters& words) {
  constexpr std::array<std::size_t, kRegisterCount> kPlaces{10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};
  Registers registers;
  for (unsigned number = 0; number < kRegisterCount; ++number) registers.set(number, words[kPlaces[number]]);
  return registers;
}

std::optional<Address> call_before(const Surroundings& code, Address address) {
  if (code[kBytesBefore - 5] == 0xE8) return relative_address(code, address, kBytesBefore);
  for (std::size_t size = 1; size < kBytesBefore - 1; ++size) {
    const std::size_t at = kBytesBefore - size;
    if (code[at - 1] == 0xFF && (code[at] & 0x38) == 0x10 && operand_size(code[at], code[at + 1]) == size) return 0;
  }
  return std::nullopt;
}

Address pointer_of_stub(const Surroundings& code, Address address) {
  std::size_t at = kBytesBefore;
  if (code[at] == 0xF3 && code[at + 1] == 0x0F) at += 4;  // endbr64
  if (code[at] == 0xF2) ++at;                             // bnd
  return code[at] == 0xFF && code[at + 1] == 0x25 ? relative_address(code, address, at + 6) : 0;
}

std::optional<Prologue> frame_at_exit(const Surroundings& code) {
  if (code[kBytesBefore] != 0xC3) return std::nullopt;
  Prologue frame = frame_at_entry();
  frame.is_complete = true;
  return frame;
}

Prologue read_prologue(std::span<const std::byte> code) { return PrologueReader::read(code); }

}  // namespace pystack::x86_64
