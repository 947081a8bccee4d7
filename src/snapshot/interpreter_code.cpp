#include "snapshot/interpreter_code.h"

#include <algorithm>
#include <array>

#include "libraries/native_pools.h"

namespace pystack {
namespace {

using native::NativeFrame;
using python::Action;

constexpr std::string_view kEvaluator = "_PyEval_EvalFrameDefault";

// clang-format off
constexpr auto kSymbols = std::to_array<std::string_view>({
    "_PyEval_EvalFrameDefault.cold",
    "_PyFunction_Vectorcall", "function_code_fastcall", "_PyEval_EvalCodeWithName", "_PyEval_EvalCode", "_PyEval_Vector",
    "_PyEval_MakeFrameVector", "_PyFrame_New_NoTrack", "frame_dealloc", "_PyEvalFramePushAndInit", "initialize_locals",
    "_PyEvalFrameClearAndPop", "_PyEval_FrameClearAndPop", "_PyFrame_Clear", "_PyFrame_ClearExceptCode",
    "_PyThreadState_PopFrame", "_PyThreadState_PushFrame", "_PyFrame_Push",
});
// clang-format on

bool is_in_c_library(const NativeFrame& frame) {
  if (frame.info == nullptr || frame.info->module == nullptr) return false;
  std::string_view name = frame.info->module->first_mapping().path;
  name.remove_prefix(name.find_last_of("/\\") + 1);
  return is_c_library(name);
}

bool may_be_call(Instruction instruction) {
  const auto& [code, unit] = instruction;
  const Action action = code->sites[unit].action;
  if (action == Action::Calls || action == Action::Unknown) return true;
  // In 3.11, a specialized PRECALL makes the call in place of the CALL that follows it, and has that one's position.
  constexpr std::uint32_t kPrecallUnits = 2;
  if (unit + kPrecallUnits >= code->unit_count() || code->sites[unit + kPrecallUnits].action != Action::Calls) {
    return false;
  }
  const python::Position position = code->position_of(unit);
  return position.column >= 0 && position == code->position_of(unit + kPrecallUnits);
}

}  // namespace

void InterpreterCode::find() {
  if (std::exchange(has_searched_, true)) return;
  for (const auto& module : code_.modules()) {
    const Mapping& first = module->first_mapping();
    evaluator_ = module->find_exported(kEvaluator);
    // A host that links the interpreter in has no need to export it.
    if (evaluator_ == 0 && first.is_program) evaluator_ = module->find_symbols({&kEvaluator, 1})[0];
    if (evaluator_ == 0) continue;
    start_ = first.start;
    return;
  }
}

bool InterpreterCode::holds(const NativeFrame& frame) const {
  return frame.info != nullptr && frame.info->module != nullptr && frame.info->module->first_mapping().start == start_;
}

bool InterpreterCode::is_evaluator(const NativeFrame& frame, bool also_by_shape) const {
  if (!holds(frame) || !frame.info->row) return false;
  const Address start = frame.info->function_start;
  if (start == evaluator_ || (!symbols_.empty() && start == symbols_[0])) return true;
  if (!also_by_shape) return false;
  const native::AddressInfo* first = code_.find(start, false);
  const native::AddressInfo* body = code_.find(evaluator_ + kPage, false);
  return first != nullptr && first->row && body != nullptr && body->row &&
         first->row->cfa_register == body->row->cfa_register && first->row->cfa_offset == body->row->cfa_offset;
}

bool InterpreterCode::read_symbols() {
  if (symbols_.empty()) {
    const auto& modules = code_.modules();
    const auto module = std::find_if(modules.begin(), modules.end(),
                                     [&](const auto& next) { return next->first_mapping().start == start_; });
    symbols_ = module != modules.end() ? (*module)->find_symbols(kSymbols) : std::vector<Address>(kSymbols.size());
  }
  return symbols_[0] != 0;
}

std::size_t InterpreterCode::instruction_work(std::span<const NativeFrame> callees, Instruction instruction) {
  const auto is_ours = [&](const NativeFrame& frame) { return holds(frame); };
  const auto is_foreign = [&](const NativeFrame& frame) { return !holds(frame) && !is_in_c_library(frame); };
  if (std::any_of(callees.begin(), callees.end(), is_foreign)) return 0;
  if (!may_be_call(instruction)) {
    // An iterator that needs the C library may be reading a file.
    const bool iterates = instruction.code->sites[instruction.unit].action == Action::Resumes;
    return iterates && !std::all_of(callees.begin(), callees.end(), is_ours) ? 0 : callees.size();
  }
  read_symbols();
  const auto first = std::find_if(callees.begin(), callees.end(), [&](const NativeFrame& frame) {
    const Address start = frame.info->function_start;
    return start != 0 && std::find(symbols_.begin() + 1, symbols_.end(), start) != symbols_.end();
  });
  return static_cast<std::size_t>(callees.end() - first);
}

}  // namespace pystack
