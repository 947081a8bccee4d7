#include "formats/reading/amounts.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/reading/builder.h"
#include "formats/reading/words.h"

namespace pystack::input {
namespace {

constexpr double kMostRounding = 1e-4;

// Decimal places are added only while the scaled total stays below this, which leaves room to merge many files.
constexpr double kLargestScaledTotal = 1e13;

}  // namespace

std::optional<int> decimals_of_time_unit(std::string_view unit) {
  // "\xCE\xBC" is the Greek mu, as Austin spells it, and "\xC2\xB5" the micro sign.
  constexpr std::array kSpellings{"seconds second sec s", "milliseconds millisecond ms",
                                  "microseconds microsecond us \xCE\xBCs \xC2\xB5s", "nanoseconds nanosecond ns"};
  for (std::size_t index = 0; index < kSpellings.size(); ++index) {
    if (has_word(kSpellings[index], lower_case(unit))) return static_cast<int>(3 * index);
  }
  return std::nullopt;
}

Mode mode_stated_in(std::string_view name) {
  const std::string lower = lower_case(name);
  const std::string first_word = lower.substr(0, lower.find_first_of(" -_"));
  return first_word == "cpu" ? Mode::Cpu : first_word == "wall" ? Mode::Wall : Mode::Unstated;
}

void set_sample_time(Recording& recording, double seconds) {
  // A period of 1/30 s is stored rounded, and files can be merged only if their rates are equal.
  const double rate = 1 / std::clamp(seconds, 1e-9, 1e5);
  recording.rate = std::abs(rate - std::round(rate)) < rate * 1e-6 ? std::round(rate) : rate;
}

void set_time_amounts(Recording& recording, int decimals) {
  recording.amounts = Amounts{decimals};
  recording.rate = std::pow(10.0, decimals);
}

void weigh_counts(Profile& profile) {
  const Recording& recording = profile.recording;
  if (!recording.is_timed() && !recording.amounts) return;
  const Weight each = recording.count_weight();
  profile.reweigh([&](Tally tally) {
    return Tally{recording.amounts ? 0 : tally.samples, static_cast<Weight>(tally.samples) * each};
  });
}

void AmountSums::add(SampleKey key, double weight) {
  if (weight == 0) return;
  sums_[key.packed()] += weight;
  total_ += weight;
  Builder::check(sums_.size(), Builder::kMostNodes, "distinct stacks and callers");
}

bool AmountSums::are_multiples_of(double unit) const {
  return unit > 0 && std::all_of(sums_.begin(), sums_.end(), [&](const auto& entry) {
           const double times = entry.second / unit;
           return times > 0.5 && std::abs(times - std::round(times)) <= 1e-6 + times * 1e-9;
         });
}

int AmountSums::decimals_needed(int most) const {
  int decimals = 0;
  double factor = 1;
  const auto is_too_coarse = [&](double sum) {
    return std::abs(sum * factor - std::round(sum * factor)) > sum * factor * kMostRounding;
  };
  for (const auto& [key, sum] : sums_) {
    while (decimals < most && total_ * factor * 10 <= kLargestScaledTotal && is_too_coarse(sum)) {
      ++decimals;
      factor *= 10;
    }
  }
  return decimals;
}

void AmountSums::add_to(Profile& profile, double factor) const {
  for (const auto& [key, sum] : sums_) {
    const auto count = static_cast<std::uint64_t>(std::clamp(std::round(sum * factor), 1.0, 1e18));
    Builder::check(profile.total().samples + count, Profile::kMostSamples, "samples");
    profile.add(SampleKey::unpack(key), counted(count));
  }
}

}  // namespace pystack::input
