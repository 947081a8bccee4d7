#pragma once

#include <bit>
#include <optional>
#include <span>
#include <string_view>

#include "arch/frame.h"

namespace pystack::aarch64 {

constexpr std::string_view kName = "aarch64";
constexpr std::uint16_t kElfMachine = 183;

// x0 to x30, sp and pc.
constexpr std::size_t kRegisterCount = 33;
constexpr unsigned kFramePointer = 29;
constexpr unsigned kStackPointer = 31;
constexpr unsigned kProgramCounter = 32;
constexpr std::uint64_t kCalleeSaved = 0x7FF << 19;

constexpr unsigned kReturnAddress = 30;
constexpr bool kHasLinkRegister = true;

// macOS has a red zone below the stack pointer. Linux has none, but copying the extra bytes does no harm.
constexpr std::size_t kRedZone = 128;

// The frame record may lie anywhere in its frame: GCC puts it at the bottom.
constexpr std::size_t kFrameRecord = 2 * kWord;

using Registers = RegisterSet<kStackPointer, kProgramCounter>;

inline Registers registers_at(Address pc, Address sp) { return Registers::at(pc, sp); }

// Linux's `user_pt_regs`: x0 to x30, sp, pc and pstate.
using LinuxRegisters = std::array<std::uint64_t, 34>;

Registers from_linux(const LinuxRegisters& words);

constexpr Address kLinuxRewind = 4;

// Pointer authentication puts its code in the unused high bits of an address. They begin at bit 39, 42, 47, 48 or 52,
// depending on the system, so we clear every bit above the highest code address.
inline Address without_signature(Address address, Address last_code) {
  return address & ~Address{0} >> std::countl_zero(last_code | 1);
}

constexpr std::size_t kBytesBefore = 16;
constexpr std::size_t kBytesAfter = 24;
using Surroundings = std::array<std::uint8_t, kBytesBefore + kBytesAfter>;

std::optional<Address> call_before(const Surroundings& code, Address address);
Address pointer_of_stub(const Surroundings& code, Address address);
std::optional<Prologue> frame_at_exit(const Surroundings& code);
std::optional<std::int64_t> signal_context(const Surroundings& code);

constexpr std::size_t kMaxPrologue = 128;

Prologue read_prologue(std::span<const std::byte> code);

}  // namespace pystack::aarch64
