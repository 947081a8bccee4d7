#pragma once

#include "python/runtime/interpreter.h"

namespace pystack::python {

// The class of the exception that the thread was handling at its last sample. Null if there was none.
Address handled_exception_type(Interpreter& interpreter, const Thread& thread);

}  // namespace pystack::python
