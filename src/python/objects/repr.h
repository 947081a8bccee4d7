#pragma once

#include <string>
#include <string_view>

#include "python/objects/objects.h"

namespace pystack::python {

enum class Secrets : std::uint8_t { Masked, Shown };

// The value of a variable as text, much like its `repr`, though no code of the target runs. It is cut, with a mark, at
// `kMaxReprLength` bytes. What stands under a name such as `password` is masked, at any depth.
constexpr std::size_t kMaxReprLength = 400;
std::string repr_of_variable(const Objects& objects, std::string_view name, Address value, Secrets secrets);

}  // namespace pystack::python
