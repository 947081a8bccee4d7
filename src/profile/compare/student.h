#pragma once

#include <cstddef>

namespace pystack {

// The bound within which, either side of zero, Student's t with that many degrees of freedom falls with that
// probability.
double student_bound(double probability, std::size_t degrees);

// The same for the normal distribution.
double normal_bound(double probability);

}  // namespace pystack
