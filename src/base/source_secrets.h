#pragma once

#include <string>
#include <string_view>

namespace pystack {

// Source code with `kMask` in each literal that is given to a secret's name, or compared with one. Its other strings
// and its comments are `masked` as any text is. Every line keeps its number. The syntax is Python's, which serves for
// the strings and brackets of C and its kin too.
std::string masked_source(std::string_view source);

}  // namespace pystack
