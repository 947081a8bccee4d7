#pragma once

#include <ostream>

#include "profile/compare/comparison.h"

namespace pystack {

void write_diff_text(const Comparison& comparison, std::ostream& out);
void write_diff_markdown(const Comparison& comparison, std::ostream& out);
void write_diff_json(const Comparison& comparison, std::ostream& out);

// A differential flame graph, with the table of functions and their source, as one file.
void write_diff_page(const Comparison& comparison, std::ostream& out);

}  // namespace pystack
