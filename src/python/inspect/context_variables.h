#pragma once

#include <string_view>

#include "python/objects/objects.h"

namespace pystack::python {

// The value that a `PyContext` has for the `ContextVar` of that name. Null if it has none.
Address context_variable(const Objects& objects, Address context, std::string_view name);

}  // namespace pystack::python
