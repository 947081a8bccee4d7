#pragma once

#include <optional>
#include <string_view>

#include "base/integer_map.h"
#include "profile/profile.h"

// Other profilers store a count, a time or a fractional number for each stack. Our readers convert these to integer
// counts, note in the `Recording` what one count represents, and then call `weigh_counts`.
namespace pystack::input {

constexpr int kMostDecimals = 18;

// Returns n such that the time unit is 10^-n seconds: 3 for "milliseconds" or "ms".
std::optional<int> decimals_of_time_unit(std::string_view unit);

// The mode that a name such as "cpu-time" or "Wall time" states.
Mode mode_stated_in(std::string_view name);

// Records that each count is one sample of `seconds` seconds.
void set_sample_time(Recording& recording, double seconds);

// Records that each count is 10^-decimals seconds rather than a sample.
void set_time_amounts(Recording& recording, int decimals);

// Converts the profile's counts to weights, according to its `Recording`.
void weigh_counts(Profile& profile);

// Sums of the file's own numbers, by tags and stack.
class AmountSums {
 public:
  void add(SampleKey key, double weight);

  [[nodiscard]] bool empty() const { return sums_.empty(); }
  [[nodiscard]] std::size_t size() const { return sums_.size(); }

  // Whether each sum is a whole number of times `unit`.
  [[nodiscard]] bool are_multiples_of(double unit) const;

  // The fewest decimals, up to `most`, at which rounding changes no sum by more than 0.01%.
  [[nodiscard]] int decimals_needed(int most) const;

  // Adds each sum times `factor`, rounded, but never rounded down to zero.
  void add_to(Profile& profile, double factor) const;

 private:
  IntegerMap<double> sums_;
  double total_ = 0;
};

}  // namespace pystack::input
