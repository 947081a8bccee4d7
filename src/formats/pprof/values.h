#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "formats/read_profile.h"
#include "profile/profile.h"

namespace pystack::input {

struct ValueType {
  std::string_view type;
  std::string_view unit;
};

// Each sample of a pprof file has several values, which every profiler names differently. This class chooses the value
// to use as the count, and determines what one count represents.
class PprofValues {
 public:
  static constexpr std::size_t kMostTypes = 64;

  std::vector<ValueType> types;
  std::string_view default_type;
  ValueType period_type;
  std::uint64_t period = 0;

  // The count of a sample is its value at `index`, divided by `divisor`.
  struct Choice {
    std::size_t index = 0;
    std::uint64_t divisor = 1;
  };

  // Call with the values of each sample, after setting the members above.
  void observe(std::span<const std::uint64_t> values);

  // Fills in the mode, the rate and the weights. `types` must not be empty.
  Choice choose(Recording& recording, Warnings& warnings);

 private:
  enum class Kind : std::uint8_t { Samples, Time, Other };

  struct Column {
    Kind kind = Kind::Other;
    Mode mode = Mode::Unstated;
    std::size_t partner = SIZE_MAX;  // The time column that goes with a count column, and vice versa.
    bool has_values = false;
    std::uint64_t period = 0;    // For a time: the period in its unit, if that divides all its values.
    double time_per_sample = 0;  // For a time: as measured in the first sample.
    bool is_even = true;         // Whether all samples have that `time_per_sample`.
  };

  void classify();
  void find_partners();
  [[nodiscard]] std::size_t preferred() const;
  Choice choose_time(std::size_t index, Recording& recording) const;

  std::vector<Column> columns_;
};

}  // namespace pystack::input
