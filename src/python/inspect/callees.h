#pragma once

#include <optional>
#include <string>

#include "python/inspect/variables.h"

namespace pystack::python {

// The `__name__` of the C function or the type that a stack's innermost frame is calling. For another callable object,
// it is the name of its type. Empty if the frame is at no call, or calls Python code. Nullopt if that cannot be told,
// as when the call has ended since the stack was read.
std::optional<std::string> callee_of(const Variables& variables, const LiveFrame& frame);

// "KeyError", for a type whose `tp_name` may have its module too.
std::string bare_type_name(const Objects& objects, Address type);

}  // namespace pystack::python
