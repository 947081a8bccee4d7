#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

namespace pystack::platform {

// 0 if `text` does not begin with a number.
inline std::uint64_t to_number(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

}  // namespace pystack::platform
