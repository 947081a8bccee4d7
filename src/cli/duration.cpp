#include "cli/duration.h"

#include <array>
#include <charconv>
#include <utility>

namespace pystack::cli {

std::optional<Duration> parse_duration(std::string_view text) {
  constexpr double kMaxSeconds = 10 * 365.25 * 86400;
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits{
      {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"h", 3600}}};

  double number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  for (const auto& [unit, scale] : kUnits) {
    const std::chrono::duration<double> seconds(number * scale);
    if (text == unit && seconds.count() > 0 && seconds.count() <= kMaxSeconds)
      return std::chrono::round<Duration>(seconds);
  }
  return std::nullopt;
}

}  // namespace pystack::cli
