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

// macOS has one, and Linux has none.
constexpr std::size_t kRedZone = 128;

// It may lie anywhere in its frame: GCC puts it at the bottom.
constexpr std::size_t kFrameRecord = 2 * kWord;

using Registers = RegisterSet<kStackPointer, kProgramCounter>;

inline Registers registers_at(Address pc, Address sp) { return Registers::at(pc, sp); }

// The registers in the order of their numbers, and then the flags.
using LinuxRegisters = std::array<std::uint64_t, 34>;

Registers from_linux(const LinuxRegisters& words);

constexpr Address kLinuxRewind = 4;

// Pointer authentication takes the bits that the system leaves unused: from the 39th, 42nd, 47th, 48th or 52nd on.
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
