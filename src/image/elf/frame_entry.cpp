#include "image/elf/frame_entry.h"

#include <dwarf.h>

#include <array>
#include <string_view>

#include "base/byte_cursor.h"
#include "base/leb128.h"

namespace pystack::elf {
namespace {

constexpr std::uint64_t kMaxRegisters = 256;
constexpr int kMaxRememberedStates = 256;

// Reads a ULEB128. It also skips an SLEB128 correctly.
std::uint64_t next_number(ByteCursor& cursor) {
  return read_leb128([&] { return cursor.next(); }).value_or(~std::uint64_t{0});
}

// An instruction's operands, one letter each: `r` is a register that gets a rule, `n` another LEB128 number, `b` a
// block, `a` an address, and a digit that many bytes.
std::string_view operands_of(std::uint8_t instruction) {
  if (instruction >= DW_CFA_advance_loc) return (instruction & 0xC0) == DW_CFA_offset ? "n" : "";
  switch (instruction) {
    case DW_CFA_set_loc: return "a";
    case DW_CFA_advance_loc1: return "1";
    case DW_CFA_advance_loc2: return "2";
    case DW_CFA_advance_loc4: return "4";
    case DW_CFA_MIPS_advance_loc8: return "8";
    case DW_CFA_restore_extended:
    case DW_CFA_undefined:
    case DW_CFA_same_value: return "r";
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_GNU_negative_offset_extended:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
    case DW_CFA_register: return "rn";
    case DW_CFA_expression:
    case DW_CFA_val_expression: return "rb";
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf: return "nn";
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
    case DW_CFA_GNU_args_size: return "n";
    case DW_CFA_def_cfa_expression: return "b";
    default: return "";
  }
}

bool are_within_limits(ByteCursor instructions, std::size_t address_size) {
  for (int states = 0; !instructions.at_end();) {
    const std::uint8_t instruction = instructions.next();
    if (instruction == DW_CFA_remember_state && ++states > kMaxRememberedStates) return false;
    if (instruction == DW_CFA_restore_state && states > 0) --states;
    for (const char operand : operands_of(instruction)) {
      switch (operand) {
        case 'r':
          if (next_number(instructions) >= kMaxRegisters) return false;
          break;
        case 'n': next_number(instructions); break;
        case 'b': instructions.skip(next_number(instructions)); break;
        case 'a': instructions.skip(address_size); break;
        default: instructions.skip(static_cast<std::size_t>(operand - '0'));
      }
    }
  }
  return true;
}

}  // namespace

std::size_t size_of(std::uint8_t encoding) {
  constexpr std::array<std::size_t, 8> kSizes{8, 0, 2, 4, 8};
  return kSizes[encoding & 7U];
}

std::uint8_t encoding_of(const Dwarf_CIE& common) {
  const std::string_view letters = common.augmentation;
  if (!letters.empty() && !letters.starts_with('z')) return DW_EH_PE_omit;
  std::uint8_t encoding = DW_EH_PE_absptr;
  std::size_t position = 0;
  for (const char letter : letters) {
    if (letter != 'R' && letter != 'P' && letter != 'L') continue;
    if (position >= common.augmentation_data_size) return DW_EH_PE_omit;
    const std::uint8_t own = common.augmentation_data[position++];
    if (letter == 'R') encoding = own;
    if (letter == 'P' && size_of(own) == 0) return DW_EH_PE_omit;
    if (letter == 'P') position += size_of(own);
  }
  return (encoding & 0x70) == DW_EH_PE_aligned ? std::uint8_t{DW_EH_PE_omit} : encoding;
}

bool is_within_limits(const Dwarf_CIE& common, std::span<const std::byte> entry) {
  const std::size_t address_size = size_of(encoding_of(common));
  const ByteCursor initial(std::as_bytes(std::span(common.initial_instructions, common.initial_instructions_end)));
  ByteCursor own(entry);
  own.skip(2 * address_size);
  if (common.augmentation[0] == 'z') own.skip(next_number(own));
  return address_size != 0 && are_within_limits(initial, address_size) && are_within_limits(own, address_size);
}

}  // namespace pystack::elf
