#pragma once

#include <optional>
#include <string_view>

#include "python/objects/objects.h"

namespace pystack::python {

// The address of `PyContext.ctx_vars`.
inline Address mapping_slot_of(const Layout& layout, Address context) {
  return context + layout.object_header_size() + kWord;
}

// The value that such a mapping has for the `ContextVar` of that name. Null if it has none, and nullopt if the mapping
// is damaged, as after it was freed.
std::optional<Address> context_variable(const Objects& objects, Address mapping, std::string_view name);

}  // namespace pystack::python
