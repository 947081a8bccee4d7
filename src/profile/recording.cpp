#include "profile/recording.h"

#include <algorithm>
#include <cmath>

namespace pystack {

const char* mode_name(Mode mode) {
  switch (mode) {
    case Mode::Cpu: return "cpu";
    case Mode::Gil: return "gil";
    case Mode::Memory: return "memory";
    case Mode::Unstated: return "sampled";
    case Mode::Wall: break;
  }
  return "wall";
}

Weight Recording::count_weight() const {
  constexpr double kDay = 24 * 3600;
  if (amounts) return std::pow(10.0, (is_timed() ? 9 : 0) - amounts->decimals);
  if (!is_timed()) return 1;
  const double covered = covered_seconds > 0 ? covered_seconds : seconds;
  const double mean = ticks > 0 && covered > 0 ? covered / static_cast<double>(ticks) : 1 / rate;
  return std::clamp(mean, 1e-9, kDay) * 1e9;
}

std::chrono::nanoseconds Recording::interval() const {
  return std::chrono::nanoseconds(is_timed() ? std::max<std::uint64_t>(rounded(count_weight()), 1) : 0);
}

std::uint64_t Recording::count_of(const Tally& tally) const {
  return amounts ? rounded(tally.weight / count_weight()) : tally.samples;
}

std::uint64_t rounded(Weight weight) {
  return weight < 0x1p63 ? static_cast<std::uint64_t>(std::llround(std::max(weight, 0.0))) : INT64_MAX;
}

}  // namespace pystack
