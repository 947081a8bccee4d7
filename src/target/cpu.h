#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/address.h"
#include "base/byte_cursor.h"

// All that unwinding needs to know of x86-64: its registers, and the few instructions that build a frame.
namespace pystack::cpu {

constexpr std::uint16_t kElfMachine = 62;

// Registers go by their DWARF numbers.
constexpr std::size_t kRegisterCount = 17;
constexpr unsigned kFramePointer = 6;
constexpr unsigned kStackPointer = 7;
constexpr unsigned kProgramCounter = 16;
constexpr std::uint32_t kCalleeSaved = 1 << 3 | 1 << 6 | 0xF << 12;

// A function may keep data this far under its stack pointer.
constexpr std::size_t kRedZone = 128;

// A frame pointer points to the caller's, and the return address follows.
constexpr std::size_t kFrameRecord = 2 * kWord;

struct Registers {
  std::array<std::uint64_t, kRegisterCount> values{};
  std::uint32_t known = 0;

  [[nodiscard]] bool has(std::uint64_t number) const { return number < kRegisterCount && (known >> number & 1) != 0; }
  [[nodiscard]] Address pc() const { return values[kProgramCounter]; }
  [[nodiscard]] Address sp() const { return values[kStackPointer]; }

  void set(unsigned number, std::uint64_t value) {
    values[number] = value;
    known |= 1U << number;
  }
  void forget(unsigned number) { known &= ~(1U << number); }
};

inline Registers registers_at(Address pc, Address sp) {
  Registers registers;
  registers.set(kProgramCounter, pc);
  registers.set(kStackPointer, sp);
  return registers;
}

// Linux's `user_regs_struct`, as ptrace and core files give it.
using LinuxRegisters = std::array<std::uint64_t, 27>;

inline Registers from_linux(const LinuxRegisters& words) {
  constexpr std::array<std::size_t, kRegisterCount> kPlaces{10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};
  Registers registers;
  for (unsigned number = 0; number < kRegisterCount; ++number) registers.set(number, words[kPlaces[number]]);
  return registers;
}

// The code on both sides of an address.
constexpr std::size_t kBytesBefore = 8;
constexpr std::size_t kBytesAfter = 12;
using Surroundings = std::array<std::uint8_t, kBytesBefore + kBytesAfter>;

// What the instruction that ends at `code[end]` refers to by its last four bytes.
inline Address relative_address(const Surroundings& code, Address address, std::size_t end) {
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

// If a call ends at `address`: where it leads, or null if only a register or a pointer says.
inline std::optional<Address> call_before(const Surroundings& code, Address address) {
  if (code[kBytesBefore - 5] == 0xE8) return relative_address(code, address, kBytesBefore);
  for (std::size_t size = 1; size < kBytesBefore - 1; ++size) {
    const std::size_t at = kBytesBefore - size;
    if (code[at - 1] == 0xFF && (code[at] & 0x38) == 0x10 && operand_size(code[at], code[at + 1]) == size) return 0;
  }
  return std::nullopt;
}

inline bool is_return(const Surroundings& code) { return code[kBytesBefore] == 0xC3; }

// If the code at `address` only jumps on through a pointer, as an entry of the PLT does: where that is. Else null.
inline Address pointer_of_stub(const Surroundings& code, Address address) {
  std::size_t at = kBytesBefore;
  if (code[at] == 0xF3 && code[at + 1] == 0x0F) at += 4;  // endbr64
  if (code[at] == 0xF2) ++at;                             // bnd
  return code[at] == 0xFF && code[at + 1] == 0x25 ? relative_address(code, address, at + 6) : 0;
}

// What the first instructions of a function do to the stack. Distances are down from the caller's stack pointer.
struct Prologue {
  std::int64_t size = kWord;
  std::int64_t frame_pointer = 0;  // Where it was set to point. 0 if it was not.
  std::array<std::int64_t, kRegisterCount> saved{};
  bool is_complete = false;  // Every instruction was understood.
  bool may_grow = false;     // What was not seems to take more of the stack.
};

constexpr std::size_t kMaxPrologue = 96;

class PrologueReader {
 public:
  // Follows the code up to its end, its first branch, or an instruction that it does not know.
  static Prologue read(std::span<const std::byte> code) {
    PrologueReader reader(code);
    Prologue result;
    bool understood = true;
    while (understood && !reader.code_.at_end()) {
      understood = reader.follow() && !reader.code_.overran();
      if (understood) result = reader.prologue_;
    }
    result.is_complete = understood;
    // The last two bytes of `sub rsp, N`.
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
  Prologue prologue_;
};

}  // namespace pystack::cpu
