#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/text.h"

// Small helpers for parsing a line of text.
namespace pystack::input {

inline bool is_blank(char next) { return next == ' ' || next == '\t'; }
inline bool is_digit(char next) { return next >= '0' && next <= '9'; }
inline bool is_capital(char next) { return next >= 'A' && next <= 'Z'; }

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// What follows the last blank.
inline std::string_view last_word(std::string_view text) { return text.substr(text.find_last_of(" \t") + 1); }

inline std::string_view without_last_word(std::string_view text) {
  return trimmed(text.substr(0, text.size() - last_word(text).size()));
}

// Whether `word` is in `words`, a list separated by single spaces.
inline bool has_word(std::string_view words, std::string_view word) {
  return !contains(word, " ") && contains(' ' + std::string(words) + ' ', ' ' + std::string(word) + ' ');
}

// Changes only ASCII letters.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& next : lower) next = is_capital(next) ? static_cast<char>(next - 'A' + 'a') : next;
  return lower;
}

// Quotes the end of the text, for a message.
inline std::string quoted_end(std::string_view text) {
  constexpr std::size_t kShown = 40;
  return (text.size() > kShown ? "`..." : "`") + printable(text.substr(text.size() - std::min(text.size(), kShown))) +
         '`';
}

}  // namespace pystack::input
