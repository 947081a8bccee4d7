#pragma once

#include <string>
#include <string_view>

namespace pystack::python {

constexpr std::string_view kMask = "<masked>";

// Whether what stands under this name is likely a secret.
bool names_secret(std::string_view name);

// The text with `kMask` for the password of a URL, and for what follows such a name and a `=` or a `:`.
std::string masked(std::string_view text);

}  // namespace pystack::python
