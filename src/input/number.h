#pragma once

#include <charconv>
#include <optional>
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

}  // namespace pystack::input
