#pragma once

#include "cli/generate/outline.h"

namespace pystack::cli {

// The page for section 1, in roff.
std::string man_page(const Outline& outline);

}  // namespace pystack::cli
