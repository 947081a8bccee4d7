#pragma once

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace pystack::input {

// The whole text as a decimal number that fits the type.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const char* const begin = text.data();
  const auto [end, error] = std::from_chars(begin, begin + text.size(), number);
  return error == std::errc() && end == begin + text.size() ? std::optional(number) : std::nullopt;
}

// The whole text as a finite number without a sign, such as `31.23` or `1e-05`. Apple's `from_chars` takes no double.
inline std::optional<double> decimal_in(std::string_view text) {
  if (text.find_first_of("0123456789.") != 0 || text.find_first_not_of("0123456789.eE+-") != std::string_view::npos) {
    return std::nullopt;
  }
  const std::string digits(text);
  char* end = nullptr;
  const double number = std::strtod(digits.c_str(), &end);
  return *end == '\0' && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

}  // namespace pystack::input
