#include "base/text.h"

#include <fmt/format.h>
#include <utf8/unchecked.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>

namespace pystack {
namespace {

constexpr char32_t kEscapedBytes = 0xDC00;

// C0 and C1 controls, line separators, the overrides that reorder what a terminal shows, and what XML forbids.
bool needs_escape(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069) ||
         is_surrogate(c) || c == 0xFFFE || c == 0xFFFF;
}

bool starts_with_surrogate(std::string_view text) {
  const auto byte = [&](std::size_t index) { return static_cast<std::uint8_t>(text[index]); };
  return text.size() >= 3 && byte(0) == 0xED && (byte(1) & 0xE0) == 0xA0 && (byte(2) & 0xC0) == 0x80;
}

}  // namespace

void append_code_point(std::string& text, char32_t code_point) {
  utf8::unchecked::append(code_point, std::back_inserter(text));
}

char32_t take_code_point(std::string_view& text) {
  const std::string_view head = text.substr(0, 4);
  const char* next = head.data();
  const bool valid = utf8::find_invalid(next, next + head.size()) != next || starts_with_surrogate(head);
  const char32_t code_point = valid ? utf8::unchecked::next(next) : kEscapedBytes + static_cast<std::uint8_t>(*next++);
  text.remove_prefix(static_cast<std::size_t>(next - head.data()));
  return code_point;
}

std::string printable(std::string_view text, std::string_view also) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const char32_t c = take_code_point(text);
    if (needs_escape(c) || (c < 0x80 && also.find(static_cast<char>(c)) != std::string_view::npos)) {
      const auto number = static_cast<std::uint32_t>(c);
      result += c < 0x100 ? fmt::format("\\x{:02x}", number) : fmt::format("\\u{:04x}", number);
    } else {
      append_code_point(result, c);
    }
  }
  return result;
}

std::string with_commas(unsigned long long count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string size_text(double bytes) {
  constexpr double kKib = 1024;
  if (bytes < kKib) return fmt::format("{:.0f} B", bytes);
  const bool is_small = bytes < kKib * kKib;
  const auto tenths =
      static_cast<unsigned long long>(std::round(10 * std::min(bytes, 1e20) / kKib / (is_small ? 1 : kKib)));
  return fmt::format("{}.{} {}", with_commas(tenths / 10), tenths % 10, is_small ? "KiB" : "MiB");
}

std::string abridged_list(std::size_t total, std::size_t most_named,
                          const std::function<std::string(std::size_t)>& name_of) {
  std::string text;
  for (std::size_t index = 0; index < std::min(total, most_named); ++index) {
    text.append(index == 0 ? "" : ", ").append(name_of(index));
  }
  return total > most_named ? fmt::format("{} and {} more", text, with_commas(total - most_named)) : text;
}

}  // namespace pystack
