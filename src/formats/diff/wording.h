#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "profile/compare/comparison.h"

// The sentences and figures that the formats of `diff` share.
namespace pystack::diff {

// Makes text from the target safe for a format.
using Quote = std::string (*)(std::string_view);

// "parse (app.py)". It is not quoted.
std::string name_of(const Function& function);

// "29.7%" or "0.536 s".
std::string amount(const Comparison& comparison, double value);

// False for one run of memory a side, which does not say by how many samples its bytes were shared out.
bool has_margins(const Comparison& comparison);

// "+6.5", and "+6.5 ± 2.7".
std::string difference(const Comparison& comparison, double value);
std::string with_margin(const Comparison& comparison, const Change& change);

// The line that went furthest in the direction of its function. Null if none is known to.
const LineChange* main_line(const Change& change);

// "parse (app.py) went from 29.7% to 36.2% (+6.5 ± 2.7)".
std::string course_of(const Comparison& comparison, const Change& change, Quote quote);

// What follows the verdict and its colon.
std::string reason(const Comparison& comparison, Quote quote);

// Sentences on what was compared, and on what may mislead.
std::vector<std::string> notes_on(const Comparison& comparison);

}  // namespace pystack::diff
