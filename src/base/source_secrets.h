#pragma once

#include <string>
#include <string_view>

namespace pystack {

// Returns the source with `kMask` in each literal that is assigned or passed to a secret's name, or compared with one.
// Other strings and comments go through `masked_template`. Line numbers are preserved. The scanner follows Python's
// syntax, which is close enough for the strings and brackets of C-like languages.
std::string masked_source(std::string_view source);

}  // namespace pystack
