#include "snapshot/native_names.h"

#include <algorithm>
#include <array>

namespace pystack {
namespace {

// The functions of CPython that only pass a call on, as prefixes of their names without leading underscores.
// clang-format off
constexpr auto kPlumbing = std::to_array<std::string_view>({
    // Starting and running code.
    "Py_BytesMain", "Py_Main", "Py_RunMain", "pymain_", "PyRun_", "pyrun_", "run_mod", "run_eval_code_obj",
    "thread_run", "t_bootstrap", "pythread_wrapper", "PyEval_Eval", "PyEval_Vector", "TAIL_CALL_", "PyJIT_Entry",
    "py_trampoline_evaluator", "function_code_fastcall", "PyEvalFrame", "PyEval_FrameClear", "PyFrame_Push",
    // Calls.
    "PyObject_Call", "PyObject_FastCall", "PyObject_MakeTpCall", "PyObject_Vectorcall", "PyVectorcall_",
    "PyFunction_Vectorcall", "PyCFunction_Call", "PyEval_Call", "Py_VectorCall", "Py_VectorcallMethod", "Py_BuiltinCall",
    "Py_Call", "PyCallMethodDescriptor", "call_function", "do_call_core", "trace_call_function", "cfunction_",
    "method_vectorcall", "object_vacall", "callmethod", "vectorcall_", "call_method", "call_unbound", "call_attribute",
    "type_call", "slot_", "wrap_", "wrapper_call", "wrapperdescr_", "Py_CheckFunctionResult",
    // Resuming generators and coroutines.
    "gen_send", "gen_iternext", "PyGen_Send", "PyGen_am_send", "PyIter_Send",
});
// clang-format on

bool is_plumbing(const Function& function, Role role, bool is_inlined) {
  // The inline functions of the headers, such as Py_DECREF.
  if (is_inlined && function.file.find("Include/") != std::string::npos) return true;
  std::string_view name = function.name;
  // A function without a symbol counts as plumbing if it leads to more Python frames, and otherwise as real work.
  if (name.starts_with(function.module + '+')) return role == Role::CallsPython;
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return std::any_of(kPlumbing.begin(), kPlumbing.end(),
                     [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

std::vector<native::NamedFrame> name_frames(native::Catalog& catalog, NativePlace place, bool shows_plumbing) {
  if (!shows_plumbing && (place.role == Role::Evaluator || place.role == Role::Stub)) return {};
  std::vector<native::NamedFrame> frames = catalog.frames_at(place.location);
  if (shows_plumbing || (place.role != Role::CallsPython && place.role != Role::Interpreter)) return frames;
  // A tail-calling interpreter has a function for each instruction, and those are all the evaluator.
  if (frames.front().function.name.starts_with("_TAIL_CALL_")) return {};
  std::vector<native::NamedFrame> shown;
  for (native::NamedFrame& frame : frames) {
    if (!is_plumbing(frame.function, place.role, &frame != frames.data())) shown.push_back(std::move(frame));
  }
  return shown;
}

}  // namespace pystack
