#pragma once

#include "image/macho/headers.h"

// Code for macOS keeps a chain of frame records, each the caller's frame pointer and the return address. The chain
// lacks the innermost function while that has not linked its record yet, has unlinked it, or needs none. To follow the
// frame pointer then would skip a caller.
namespace pystack::macho {

enum class Record : std::uint8_t {
  Linked,   // The frame pointer points to it.
  Pushed,   // Only the stack pointer does. This is for one instruction, and on x86-64 only.
  Absent,   // The return address is where the call put it.
  Unknown,  // The code does not say.
};

// The state before the instruction at `address` runs.
Record record_at(PageCache& memory, Cpu cpu, Range function, Address address);

// The state during the function's calls.
Record record_in_calls(PageCache& memory, Cpu cpu, Range function);

}  // namespace pystack::macho
