#pragma once

#include <cstddef>

namespace pystack {

// The two-sided critical value of Student's t: |t| is below it with the given probability.
double student_bound(double probability, std::size_t degrees);

// The same for the normal distribution.
double normal_bound(double probability);

}  // namespace pystack
