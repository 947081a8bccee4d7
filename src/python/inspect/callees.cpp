#include "python/inspect/callees.h"

#include "python/inspect/bytecode.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxNameLength = 200;

// tools/object_probe.py checks the places that are used here.
std::optional<std::string> name_of_callable(const Objects& objects, Address callable) {
  const auto is_a = [&](std::string_view type) { return objects.is_instance(callable, type); };
  if (is_a("method")) callable = objects.member(callable, objects.layout().method.function);
  if (is_a("function")) return "";
  if (objects.is_of(callable, Objects::Type)) return bare_type_name(objects, callable);
  const std::string type = bare_type_name(objects, objects.type_of(callable));
  // `PyCFunctionObject.m_ml` begins with `ml_name`. Cython's functions extend that structure.
  if (is_a("builtin_function_or_method") || type == "cython_function_or_method")
    return objects.c_string(objects.word(objects.first_member(callable)));
  if (is_a("method_descriptor") || is_a("wrapper_descriptor")) {
    const Address name = objects.word(callable + objects.layout().object_header_size() + kWord);  // `d_name`
    return objects.string(name, kMaxNameLength).value_or(type);
  }
  return type.empty() ? std::nullopt : std::optional(type);
}

}  // namespace

std::string bare_type_name(const Objects& objects, Address type) {
  const std::string name = objects.name_of_type(type);
  return name.substr(name.rfind('.') + 1);
}

std::optional<std::string> callee_of(const Variables& variables, const LiveFrame& frame) {
  const Bytecode::Instruction instruction = bytecode_of(variables, *frame.code).at(frame.unit);
  if (instruction.name.empty()) return std::nullopt;
  // In 3.11, a specialized PRECALL makes the call in place of the CALL after it.
  const bool is_precall = instruction.name == "PRECALL";
  if (!is_precall && frame.code->sites[frame.unit].action != Action::Calls) return "";
  // The result takes the lowest slot of the call. The callable lies there, or above a null.
  const std::int64_t slot = std::int64_t{instruction.depth} - (is_precall ? 2 : 1);
  if (slot < 0 || static_cast<std::size_t>(slot) >= frame.code->stack_size / kWord || !variables.is_unmoved(frame))
    return std::nullopt;
  const Address lowest = variables.operand(frame, static_cast<std::size_t>(slot));
  return name_of_callable(variables.objects(),
                          lowest != 0 ? lowest : variables.operand(frame, static_cast<std::size_t>(slot) + 1));
}

}  // namespace pystack::python
