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

// The column of the return address in unwind tables. x86-64 has no link register: `call` pushes the address.
constexpr unsigned kReturnAddress = kProgramCounter;
constexpr bool kHasLinkRegister = false;

// A function may keep data this far under its stack pointer.
constexpr std::size_t kRedZone = 128;

// The size of a frame record: the caller's frame pointer, then the return address. The frame pointer points to it.
constexpr std::size_t kFrameRecord = 2 * kWord;

using Registers = RegisterSet<kStackPointer, kProgramCounter>;

inline Registers registers_at(Address pc, Address sp) { return Registers::at(pc, sp); }

// Linux's `user_regs_struct`, as ptrace and core files give it.
using LinuxRegisters = std::array<std::uint64_t, 27>;

Registers from_linux(const LinuxRegisters& words);

// How far Linux moves a thread's program counter back before it stops the thread in a system call that will restart.
constexpr Address kLinuxRewind = 0;

// Strips a pointer authentication code from a return address. `last_code` is the highest address that holds code.
inline Address without_signature(Address address, Address /*last_code*/) { return address; }

// The code on both sides of an address.
constexpr std::size_t kBytesBefore = 8;
constexpr std::size_t kBytesAfter = 12;
using Surroundings = std::array<std::uint8_t, kBytesBefore + kBytesAfter>;

// If the instruction that ends at `address` is a call: its destination, or 0 for an indirect call. Otherwise nullopt.
std::optional<Address> call_before(const Surroundings& code, Address address);

// If the code at `address` is a stub that jumps through a pointer, such as a PLT entry: that pointer's address. Else 0.
Address pointer_of_stub(const Surroundings& code, Address address);

// If the code is about to return from its function: the part of the frame that is still on the stack.
std::optional<Prologue> frame_at_exit(const Surroundings& code);

// If the code is a signal return trampoline that may lack an unwind table: the offset from the stack pointer to the
// interrupted registers, which are saved in the order of their DWARF numbers.
inline std::optional<std::int64_t> signal_context(const Surroundings& /*code*/) { return std::nullopt; }

constexpr std::size_t kMaxPrologue = 96;

// Interprets a function's first instructions, up to the end of `code`, a branch, or an unknown instruction.
Prologue read_prologue(std::span<const std::byte> code);

}  // namespace pystack::x86_64
