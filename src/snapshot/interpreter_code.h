#pragma once

#include <optional>
#include <span>
#include <vector>

#include "native/code_map.h"
#include "python/code/code.h"

namespace pystack {

// One `_Py_CODEUNIT` of a code object.
struct Instruction {
  const python::Code* code;
  std::uint32_t unit;
};

// Recognizes CPython's own machine code among native frames, without reading the names of all its functions.
class InterpreterCode {
 public:
  explicit InterpreterCode(native::CodeMap& code) : code_(code) {}

  // Call this before the others. Only the first call does anything.
  void find();

  // Whether the frame is in the executable or library that holds the evaluator.
  [[nodiscard]] bool holds(const native::NativeFrame& frame) const;

  // Whether it is `_PyEval_EvalFrameDefault`. The compiler may move rare paths of that into a `.cold` part, which is
  // recognized only after `read_symbols`. In a stripped file that part has no symbol, so `also_by_shape` accepts any
  // function whose very first unwind rule describes a frame as large as the evaluator's.
  [[nodiscard]] bool is_evaluator(const native::NativeFrame& frame, bool also_by_shape) const;

  // Looks in the file's symbol table, once. Returns false if that has no `.cold` part of the evaluator.
  bool read_symbols();

  // `callees` are the frames above the innermost evaluator, outermost first. Returns how many at their end only carry
  // out its instruction, as in adding two numbers or in pushing a Python function's frame. That is Python's own work,
  // and the line says more about it than they do.
  std::size_t instruction_work(std::span<const native::NativeFrame> callees, Instruction instruction);

 private:
  native::CodeMap& code_;
  bool has_searched_ = false;
  Address start_ = 0;
  Address evaluator_ = 0;
  std::vector<Address> symbols_;  // The `.cold` part, and then the functions that push and pop frames. 0 if not found.
};

}  // namespace pystack
