#include "formats/pprof/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/reading/amounts.h"
#include "formats/reading/words.h"

namespace pystack::input {
namespace {

constexpr double kMostUneven = 1e-3;

}  // namespace

void PprofValues::classify() {
  if (!columns_.empty()) return;
  for (const auto& [type, unit] : types) {
    Column& column = columns_.emplace_back();
    const std::string name = lower_case(type);
    column.mode = mode_stated_in(name);
    const bool has_mode = column.mode != Mode::Unstated;
    if (const auto decimals = decimals_of_time_unit(unit)) {
      // Times such as `delay` or `lock-acquire-wait` do not measure running time.
      if (has_mode || name == "time" || name == "sampling time") column.kind = Kind::Time;
      if (decimals == decimals_of_time_unit(period_type.unit)) column.period = period;
    } else if (name == "samples" || name == "sample" || (has_mode && (name.ends_with("samples") || unit == "count"))) {
      column.kind = Kind::Samples;
    }
  }
  find_partners();
}

void PprofValues::find_partners() {
  for (std::size_t samples = 0; samples < columns_.size(); ++samples) {
    for (std::size_t time = 0; time < columns_.size(); ++time) {
      Column& a = columns_[samples];
      Column& b = columns_[time];
      if (a.kind != Kind::Samples || b.kind != Kind::Time || a.partner != SIZE_MAX || b.partner != SIZE_MAX) continue;
      if (a.mode != Mode::Unstated && a.mode != b.mode) continue;
      a.partner = time;
      b.partner = samples;
    }
  }
}

void PprofValues::observe(std::span<const std::uint64_t> values) {
  classify();
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    Column& column = columns_[index];
    column.has_values = column.has_values || values[index] != 0;
    if (column.kind != Kind::Time) continue;
    if (column.period != 0 && values[index] % column.period != 0) column.period = 0;
    if (column.partner == SIZE_MAX) continue;
    const auto time = static_cast<double>(values[index]);
    const auto samples = static_cast<double>(values[column.partner]);
    if (column.time_per_sample == 0 && samples > 0 && column.is_even) column.time_per_sample = time / samples;
    if (std::abs(time - samples * column.time_per_sample) > time * kMostUneven || (time == 0 && samples > 0)) {
      column.is_even = false;
    }
  }
}

// Returns the index of the file's default type; else of the first time or sample count that is not all zero; else, as
// pprof does, of the last type.
std::size_t PprofValues::preferred() const {
  for (std::size_t index = 0; index < types.size(); ++index) {
    if (!default_type.empty() && types[index].type == default_type) return index;
  }
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    if (columns_[index].kind != Kind::Other && columns_[index].has_values) return index;
  }
  return types.size() - 1;
}

// Sample counts are used only if every sample represents the same time. Datadog varies its period, and includes threads
// that used no CPU in `cpu-samples`, so in its files only the time yields the true shares.
PprofValues::Choice PprofValues::choose_time(std::size_t index, Recording& recording) const {
  const Column& column = columns_[index];
  const int decimals = decimals_of_time_unit(types[index].unit).value_or(0);
  const double unit = std::pow(10.0, -decimals);
  recording.mode = column.mode;
  if (column.partner != SIZE_MAX && column.is_even && column.time_per_sample > 0) {
    set_sample_time(recording, column.time_per_sample * unit);
    return {column.partner};
  }
  if (column.period > 1) {
    set_sample_time(recording, static_cast<double>(column.period) * unit);
    return {index, column.period};
  }
  set_time_amounts(recording, decimals);
  return {index};
}

PprofValues::Choice PprofValues::choose(Recording& recording, Warnings& warnings) {
  classify();
  std::size_t index = preferred();
  if (const Column& first = columns_[index];
      first.kind == Kind::Samples && first.partner != SIZE_MAX && columns_[first.partner].has_values) {
    index = first.partner;
  }
  const Column& column = columns_[index];
  for (std::size_t other = 0; other < columns_.size(); ++other) {
    const Column& next = columns_[other];
    if (other == index || next.kind != Kind::Time || !next.has_values) continue;
    warnings.push_back(fmt::format("its values {} are read, and {} are left out.", quoted_end(types[index].type),
                                   quoted_end(types[other].type)));
  }
  if (column.kind == Kind::Time) return choose_time(index, recording);
  const auto period_decimals = decimals_of_time_unit(period_type.unit);
  if (column.kind == Kind::Other) {
    const auto& [type, unit] = types[index];
    recording.amounts = Amounts{0, fmt::format("{} ({})", type.substr(0, 100), unit.substr(0, 100))};
  } else if (period_decimals && period > 0) {
    recording.mode = column.mode != Mode::Unstated ? column.mode : mode_stated_in(period_type.type);
    set_sample_time(recording, static_cast<double>(period) * std::pow(10.0, -*period_decimals));
  }
  return {index};
}

}  // namespace pystack::input
