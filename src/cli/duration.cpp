#include "cli/duration.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <utility>

namespace pystack::cli {

std::optional<Duration> parse_duration(std::string_view text) {
  constexpr double kMaxSeconds = 10 * 365.25 * 86400;
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits{
      {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"h", 3600}}};

  // Apple's library has no `from_chars` for a double before macOS 26.
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789.eE+-")));
  char* end = nullptr;
  const double number = std::strtod(digits.c_str(), &end);
  text.remove_prefix(static_cast<std::size_t>(end - digits.c_str()));
  for (const auto& [unit, scale] : kUnits) {
    const std::chrono::duration<double> seconds(number * scale);
    if (text == unit && seconds.count() > 0 && seconds.count() <= kMaxSeconds)
      return std::max(std::chrono::round<Duration>(seconds), Duration(1));
  }
  return std::nullopt;
}

}  // namespace pystack::cli
