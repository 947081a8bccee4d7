#include "python/objects/secrets.h"

#include <algorithm>
#include <array>

namespace pystack::python {
namespace {

constexpr auto kNone = std::string_view::npos;

bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_in_name(char next) {
  return is_lower(next) || is_upper(next) || (next >= '0' && next <= '9') || next == '_' || next == '-';
}

// Where the password lies, if the "://" at `at` goes on with "user:password@host". The password may hold anything.
std::pair<std::size_t, std::size_t> password_of_url(std::string_view text, std::size_t at) {
  const std::size_t colon = text.find_first_of(":/@", at + 3);
  const std::size_t host = text.rfind('@', text.find_first_of(" \n", at));
  if (colon == kNone || text[colon] != ':' || host == kNone || host < colon) return {};
  return {colon + 1, host};
}

// Where the value lies, if what stands before the `=` or `:` at `at` names a secret.
std::pair<std::size_t, std::size_t> value_after(std::string_view text, std::size_t at) {
  const std::size_t name_end = at == 0 ? 0 : text.find_last_not_of("\"' ", at - 1) + 1;
  std::size_t name = name_end;
  while (name > 0 && is_in_name(text[name - 1])) --name;
  const std::size_t begin = text.find_first_not_of(' ', at + 1);
  if (begin == kNone || !names_secret(text.substr(name, name_end - name))) return {};
  const bool is_quoted = text[begin] == '"' || text[begin] == '\'';
  const std::string_view ends = is_quoted ? text.substr(begin, 1) : text[at] == ':' ? "\r\n" : "&; \r\n";
  const std::size_t first = begin + (is_quoted ? 1 : 0);
  return {first, std::min(text.size(), text.find_first_of(ends, first))};
}

}  // namespace

bool names_secret(std::string_view name) {
  constexpr std::array<std::string_view, 14> kParts{
      "password",   "passwd",     "passphrase", "secret",        "token",  "apikey",    "accesskey",
      "signingkey", "privatekey", "credential", "authorization", "cookie", "sessionid", "sessionkey"};
  constexpr std::array<std::string_view, 6> kWords{" pw ", " pwd ", " pass ", " auth ", " jwt ", " creds "};
  std::string letters;
  std::string words = " ";
  char last = 0;
  for (const char next : name) {
    const char lower = is_upper(next) ? static_cast<char>(next - 'A' + 'a') : next;
    if (is_upper(next) && is_lower(last)) words += ' ';
    if (is_lower(lower)) letters += lower;
    words += is_lower(lower) ? lower : ' ';
    last = next;
  }
  words += ' ';
  return std::any_of(kParts.begin(), kParts.end(), [&](auto part) { return letters.find(part) != kNone; }) ||
         std::any_of(kWords.begin(), kWords.end(), [&](auto word) { return words.find(word) != kNone; });
}

std::string masked(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  for (std::size_t at = text.find_first_of(":="); at != kNone;
       at = text.find_first_of(":=", std::max(at + 1, copied))) {
    const auto [begin, end] = text.substr(at).starts_with("://") ? password_of_url(text, at) : value_after(text, at);
    if (begin == end) continue;
    result.append(text.substr(copied, begin - copied)).append(kMask);
    copied = end;
  }
  return result.append(text.substr(copied));
}

}  // namespace pystack::python
