#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "arch/frame.h"

namespace pystack::x86_64 {

constexpr std::string_view kName = "x86-64";
constexpr std::uint16_t kElfMachine = 62;

constexpr std::size_t kRegisterCount = 17;
constexpr unsigned kFramePointer = 6;
constexpr unsigned kStackPointer = 7;
constexpr unsigned kProgramCounter = 16;
constexpr std::uint64_t kCalleeSaved = 1 << 3 | 1 << 6 | 0xF << 12;

// What unwind tables call the return address. Without a link register, a call pushes it.
constexpr unsigned kReturnAddress = kProgramCounter;
constexpr bool kHasLinkRegister = false;

// A function may keep data this far under its stack pointer.
constexpr std::size_t kRedZone = 128;

// A frame pointer points to the caller's, and the return address follows.
constexpr std::size_t kFrameRecord = 2 * kWord;

using Registers = RegisterSet<kStackPointer, kProgramCounter>;

inline Registers registers_at(Address pc, Address sp) { return Registers::at(pc, sp); }

// Linux's `user_regs_struct`, as ptrace and core files give it.
using LinuxRegisters = std::array<std::uint64_t, 27>;

Registers from_linux(const LinuxRegisters& words);

// How far Linux sets a thread's program counter back, before it stops the thread in a call that will be resumed.
constexpr Address kLinuxRewind = 0;

// The code that a return address leads to, without the signature that it may carry in the bits above all code.
inline Address without_signature(Address address, Address /*last_code*/) { return address; }

// The code on both sides of an address.
constexpr std::size_t kBytesBefore = 8;
constexpr std::size_t kBytesAfter = 12;
using Surroundings = std::array<std::uint8_t, kBytesBefore + kBytesAfter>;

// If a call ends at `address`: where it leads, or null if only a register or a pointer says.
std::optional<Address> call_before(const Surroundings& code, Address address);

// If the code at `address` only jumps on through a pointer, as an entry of the PLT does: where that is. Else null.
Address pointer_of_stub(const Surroundings& code, Address address);

// If the code is about to leave its function: what remains of the frame.
std::optional<Prologue> frame_at_exit(const Surroundings& code);

// If the code ends a signal's handler, and no table can be expected to say so: how far above the stack pointer the
// interrupted registers lie, in the order of their numbers.
inline std::optional<std::int64_t> signal_context(const Surroundings& /*code*/) { return std::nullopt; }

constexpr std::size_t kMaxPrologue = 96;

// Follows the code up to its end, its first branch, or an instruction that it does not know.
Prologue read_prologue(std::span<const std::byte> code);

}  // namespace pystack::x86_64
