#pragma once

#include <optional>
#include <string_view>

#include "base/integer_map.h"
#include "profile/profile.h"

// Other profilers give each stack a count, a time, or a number with a fraction. Their readers bring all of these to
// whole counts, say in the `Recording` what one count stands for, and then call `weigh_counts`.
namespace pystack::input {

constexpr int kMostDecimals = 18;

// For a unit of time, the power of ten that makes it a second: 3 for "milliseconds" or "ms".
std::optional<int> decimals_of_time_unit(std::string_view unit);

// The mode that a name such as "cpu-time" or "Wall time" states.
Mode mode_stated_in(std::string_view name);

// Says that each count is a sample which stands for that many seconds.
void set_sample_time(Recording& recording, double seconds);

// Says that each count is 10^-decimals seconds, and no sample.
void set_time_amounts(Recording& recording, int decimals);

// Gives the counts of the profile the weights that its recording says they have.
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

  // Adds each sum times `factor`, rounded. None becomes zero.
  void add_to(Profile& profile, double factor) const;

 private:
  IntegerMap<double> sums_;
  double total_ = 0;
};

}  // namespace pystack::input
