#pragma once

#include "image/macho/headers.h"

// Code for macOS keeps a chain of frame records, each holding the caller's frame pointer and the return address. The
// innermost function is missing from the chain during its prologue and epilogue, or if it is a leaf without a record.
// Following the frame pointer then would skip a caller.
namespace pystack::macho {

enum class Record : std::uint8_t {
  Linked,   // The frame pointer points to the function's record.
  Pushed,   // Only the stack pointer does: after `push rbp` on x86-64.
  Absent,   // The return address is where the call put it.
  Unknown,  // The code does not say.
};

// The state before the instruction at `address` runs.
Record record_at(PageCache& memory, Cpu cpu, Range function, Address address);

// The state during the function's calls.
Record record_in_calls(PageCache& memory, Cpu cpu, Range function);

}  // namespace pystack::macho
