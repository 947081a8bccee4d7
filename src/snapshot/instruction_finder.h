#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "native/unwinder.h"
#include "python/stack/frame_reader.h"
#include "snapshot/interpreter_code.h"

namespace pystack {

// Tells from a native frame of the evaluator which Python instruction it executes.
//
// The evaluator's variable `next_instr` points just past the opcode or the inline cache of that instruction. Optimizing
// compilers mostly keep it in one callee-saved register, which unwinding recovers. Which register that is depends on
// the build, so we take the one that has most often agreed with the Python stack that was read just before.
//
// Some builds spill it to the stack around each call instead. Their frames also hold the stale values of earlier calls,
// so a slot counts only if the machine code loads it right after the call returns. A register may then hold a copy from
// before the increment.
class InstructionFinder {
 public:
  // Code objects are numbered from 1. Unlike an address, a number is not reused before `clear`.
  using CodeNumber = std::uint32_t;

  struct Found {
    CodeNumber number;
    Instruction instruction;
  };

  explicit InstructionFinder(Target& target) : target_(target) {}

  // Only code that was added can be found. The frame must have code.
  CodeNumber add(const python::ChainedFrame& frame, const python::Objects& objects);

  // Counts the registers of `evaluator` that point into the line at which `frame` stands.
  void compare(const native::NativeFrame& evaluator, const python::ChainedFrame& frame);

  // The places in one frame of the evaluator where `next_instr` may be.
  struct Candidates {
    native::SavedRegisters registers{};
    std::array<Address, 8> slots{};
    bool has_callee = false;
  };

  // `evaluator` is a frame of `stack`, which was unwound from `copy`.
  Candidates candidates_in(const native::NativeFrame& evaluator, const native::NativeStack& stack,
                           const native::StackCopy& copy);
  std::optional<Found> find(const Candidates& candidates);

  [[nodiscard]] std::size_t size() const { return codes_.size(); }
  void clear();

 private:
  struct Known {
    python::CodeCache::Pointer code;
    CodeNumber number = 0;
    Address bytecode = 0;  // The last that was seen. In a free-threaded build each thread has a copy of its own.
  };

  struct Range {
    Address end;
    CodeNumber number;
    const python::Code* code;
  };

  [[nodiscard]] std::optional<Found> at(Address address) const;
  const std::vector<std::uint32_t>& slots_loaded_at(Address pc);

  Target& target_;
  IntegerMap<Known> codes_;          // By the address of our copy.
  std::map<Address, Range> ranges_;  // By the start of the bytecode.
  std::array<std::uint64_t, std::tuple_size_v<native::SavedRegisters>> agreements_{};
  IntegerMap<std::vector<std::uint32_t>> loaded_slots_;  // Offsets from the stack pointer, by return address.
  std::uint64_t calls_ = 0;                              // How many frames in a call `find` has seen,
  std::uint64_t spilled_ = 0;                            // and how many of those had the variable in a slot.
};

// A number for the line of that instruction, with that of its code in the upper half. 0 if the line is not known.
std::uint64_t line_of(InstructionFinder::CodeNumber number, Instruction instruction);
std::uint64_t line_of(const std::optional<InstructionFinder::Found>& found);

}  // namespace pystack
