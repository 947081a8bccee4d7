#include "profile/compare/student.h"

#include <cmath>
#include <numbers>

namespace pystack {
namespace {

// For whole degrees of freedom the integral is a finite series in the cosine of this angle.
double probability_within(double bound, std::size_t degrees) {
  const double angle = std::atan(bound / std::sqrt(static_cast<double>(degrees)));
  const double cosine = std::cos(angle);
  const bool is_odd = degrees % 2 == 1;
  double sum = 0;
  double term = is_odd ? cosine : 1;
  for (std::size_t power = is_odd ? 1 : 0; power + 2 <= degrees; power += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  return is_odd ? (angle + std::sin(angle) * sum) * 2 / std::numbers::pi : std::sin(angle) * sum;
}

template <class Rising>
double solve(Rising rising, double value) {
  double low = 0;
  double high = 1e6;
  for (int step = 0; step < 60; ++step) {
    const double middle = (low + high) / 2;
    (rising(middle) < value ? low : high) = middle;
  }
  return high;
}

}  // namespace

double student_bound(double probability, std::size_t degrees) {
  return solve([&](double bound) { return probability_within(bound, degrees); }, probability);
}

double normal_bound(double probability) {
  return solve([](double bound) { return std::erf(bound / std::numbers::sqrt2); }, probability);
}

}  // namespace pystack
