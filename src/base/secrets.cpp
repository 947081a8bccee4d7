#include "base/secrets.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/option_secrets.h"
#include "base/source_secrets.h"
#include "base/source_text.h"

namespace pystack {
namespace {

constexpr auto kNone = std::string_view::npos;
constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kQuotes = "\"'";

// The parts of a text that are to be masked, each as a view into it.
using Parts = std::vector<std::string_view>;

bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_in_name(char next) {
  return is_lower(next) || is_upper(next) || (next >= '0' && next <= '9') || next == '_' || next == '-';
}

template <std::size_t Count>
bool holds_any(std::string_view text, const std::array<std::string_view, Count>& parts) {
  return std::any_of(parts.begin(), parts.end(), [&](auto part) { return text.find(part) != kNone; });
}

// The index of the quote that closes the one at `at`, or the size of the text if there is none.
std::size_t closing_quote(std::string_view text, std::size_t at) {
  std::size_t end = at + 1;
  while (end < text.size() && text[end] != text[at]) end += text[end] == '\\' ? 2 : 1;
  return std::min(end, text.size());
}

// Splits the text into words roughly as a shell would. A quote that is never closed, such as an apostrophe, is an
// ordinary character.
void find_option_values(std::string_view text, Parts& found) {
  OptionSecrets options;
  std::array<bool, 2> may_be_closed{true, true};
  for (std::size_t begin = text.find_first_not_of(kBlanks), end = 0; begin != kNone;
       begin = text.find_first_not_of(kBlanks, end)) {
    const std::string_view word = text.substr(begin, text.find_first_of(kBlanks, begin) - begin);
    std::string_view secret = options.in_next(word);
    end = begin + word.size();
    if (const std::size_t kind = secret.empty() ? kNone : kQuotes.find(secret[0]);
        kind != kNone && may_be_closed.at(kind)) {
      const auto at = static_cast<std::size_t>(secret.data() - text.data());
      const std::size_t close = closing_quote(text, at);
      may_be_closed.at(kind) = close < text.size();
      if (close < text.size()) secret = text.substr(at + 1, close - at - 1);
      if (close < text.size()) end = close + 1;
    }
    found.push_back(secret);
  }
}

// `address` is what follows "://". The user name may contain `@`, and the password any character. In an HTTP URL, a
// user name without a password is taken to be a token.
std::string_view secret_of_url(std::string_view address, bool is_web) {
  const std::size_t colon = address.find_first_of(":/?");
  const std::size_t user_end = address.substr(0, colon).rfind('@');
  const std::string_view token = address.substr(0, is_web && user_end != kNone ? user_end : 0);
  if (colon == kNone || address[colon] != ':') return token;
  const std::size_t first = address.find('@', colon);
  const std::size_t after_digits = address.find_first_not_of("0123456789", colon + 1);
  if (first == kNone || address.starts_with('[') || (after_digits > colon + 1 && address[after_digits] == '/'))
    return token;
  return address.substr(colon + 1, address.rfind('@', address.find('?', first)) - colon - 1);
}

// Finds the password in "user:password@host" without a scheme. JSON, "mailto:" addresses and image digests such as
// "app:1@sha256:…" have the same shape, and are left alone.
std::string_view secret_of_bare_address(std::string_view word) {
  const std::size_t colon = word.find(':');
  const std::size_t host = word.rfind('@');
  if (colon == kNone || host == kNone || host < colon || colon == 0 || !is_in_name(word[colon - 1])) return {};
  const std::string_view password = word.substr(colon + 1, host - colon - 1);
  const bool is_other = word.substr(0, colon).ends_with("mailto") || word.substr(host).starts_with("@sha") ||
                        password.find_first_of("\"',") != kNone;
  return is_other ? std::string_view() : password;
}

void find_url_passwords(std::string_view text, Parts& found) {
  constexpr std::string_view kAfterScheme = "://";
  while (!text.empty()) {
    std::string_view word = text.substr(0, text.find_first_of(kBlanks));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    for (std::string_view before; !word.empty();) {
      const std::string_view part = word.substr(0, word.find(kAfterScheme));
      found.push_back(before.empty() ? secret_of_bare_address(part)
                                     : secret_of_url(part, before.ends_with("http") || before.ends_with("https")));
      before = part;
      word.remove_prefix(std::min(word.size(), part.size() + kAfterScheme.size()));
    }
  }
}

void find_sql_passwords(std::string_view text, Parts& found) {
  for (const std::string_view start : {"PASSWORD '", "password '", "IDENTIFIED BY '", "identified by '"}) {
    for (std::size_t at = text.find(start); at != kNone; at = text.find(start, at)) {
      const std::size_t begin = at + start.size();
      at = closing_quote(text, begin - 1);
      found.push_back(text.substr(begin, at - begin));
    }
  }
}

// A stricter `names_secret`, for `name:value` without a blank or a quote: `auth_service:app` is more likely a module or
// a host than a setting.
bool names_secret_before_colon(std::string_view name) {
  constexpr std::size_t kLongestShortWord = 4;
  const std::string_view last = name.substr(name.find_last_of("-_") + 1);
  return last.size() > kLongestShortWord ? names_secret(last) : name.ends_with("ey");
}

// The value after the `=` or `:` at `at`, if the name before it is a secret's. Otherwise empty.
std::string_view value_after(std::string_view text, std::size_t at) {
  const std::size_t name_end = at == 0 ? 0 : text.find_last_not_of("\"'\\] ", at - 1) + 1;
  std::size_t name = name_end;
  while (name > 0 && (text[at] == '=' ? is_in_setting_name : is_in_name)(text[name - 1])) --name;
  const bool is_host = text.substr(0, name).ends_with('@') || text.substr(0, name).ends_with("//");
  const std::size_t begin = text.find_first_not_of(' ', at + (text.substr(at).starts_with("==") ? 2 : 1));
  if (begin == kNone || is_host || !names_secret(text.substr(name, name_end - name))) return {};
  if (kQuotes.find(text[begin]) != kNone) return text.substr(begin + 1, closing_quote(text, begin) - begin - 1);
  if (text[at] == ':' && begin == at + 1 && name_end == at && !names_secret_before_colon(text.substr(name, at - name)))
    return {};
  return text.substr(begin, text.find_first_of(text[at] == ':' ? "\r\n" : "&; \r\n", begin) - begin);
}

void find_named_values(std::string_view text, Parts& found) {
  for (std::size_t at = text.find_first_of(":="); at != kNone; at = text.find_first_of(":=", at + 1)) {
    const std::string_view value = value_after(text, at);
    if (value.empty()) continue;
    found.push_back(value);
    at = static_cast<std::size_t>(value.data() - text.data()) + value.size() - 1;
  }
}

// Finds keys by the marks that their issuers put on them: PEM, HTTP bearer tokens, JWT, AWS, GitHub, GitLab, Slack,
// Stripe, Google and others.
void find_marked_keys(std::string_view text, Parts& found) {
  constexpr std::string_view kPem = "PRIVATE KEY-----";
  constexpr std::size_t kShortestKey = 20;
  constexpr std::array<std::string_view, 17> kPrefixes{"eyJ",  "AKIA",   "ASIA",        "ghp_",  "gho_",    "ghs_",
                                                       "hf_",  "glpat-", "github_pat_", "xoxb-", "xoxp-",   "sk-",
                                                       "AIza", "pypi-A", "sk_live_",    "hvs.",  "sk_test_"};
  if (const std::size_t at = text.find(kPem); at != kNone) found.push_back(text.substr(at + kPem.size()));
  for (auto end = text.begin(); end != text.end();) {
    const auto begin = std::find_if(end, text.end(), is_in_setting_name);
    end = std::find_if_not(begin, text.end(), is_in_setting_name);
    const std::string_view word(begin, end);
    const auto opens = [&](std::string_view prefix) { return word.starts_with(prefix); };
    const bool looks_random = word.size() >= kShortestKey && std::any_of(begin, end, is_upper);
    if (std::string_view(text.begin(), begin).ends_with("Bearer ") ||
        (looks_random && std::any_of(kPrefixes.begin(), kPrefixes.end(), opens))) {
      found.push_back(word);
    }
  }
}

// "%s" or "{password}", in a template that has yet to get its values.
bool is_placeholder(std::string_view value) {
  return value == "%s" || (value.starts_with('{') && value.ends_with('}') &&
                           std::all_of(value.begin() + 1, value.end() - 1, is_in_setting_name));
}

std::string with_masks(std::string_view text, bool is_template) {
  Parts found;
  // Each search needs some character, which most strings lack.
  const auto has = [&](char wanted) { return text.find(wanted) != kNone; };
  if (has('-') || has('=')) find_option_values(text, found);
  if (has('@')) find_url_passwords(text, found);
  if (has('\'')) find_sql_passwords(text, found);
  if (has(':') || has('=')) find_named_values(text, found);
  if (std::any_of(text.begin(), text.end(), is_upper)) find_marked_keys(text, found);
  if (found.empty()) return std::string(text);
  std::erase_if(found, [&](std::string_view part) { return part.empty() || (is_template && is_placeholder(part)); });
  std::sort(found.begin(), found.end(), [](auto a, auto b) { return a.data() < b.data(); });
  std::string result;
  const char* copied = text.data();
  for (auto part = found.begin(); part != found.end();) {
    const char* const begin = part->data();
    result.append(copied, begin);
    for (copied = begin; part != found.end() && part->data() <= copied; ++part)
      copied = std::max(copied, part->data() + part->size());
    result += wholly_masked({begin, copied});
  }
  return result.append(copied, text.data() + text.size());
}

}  // namespace

bool is_in_setting_name(char next) { return is_in_name(next) || next == '.'; }

bool names_secret(std::string_view name) {
  constexpr std::array<std::string_view, 24> kParts{
      "dbpass",      "pgpass",     "amzsignature", "password",   "passwd",        "passphrase",
      "requirepass", "secret",     "apikey",       "accesskey",  "accountkey",    "encryptionkey",
      "fernetkey",   "licensekey", "masterkey",    "signingkey", "privatekey",    "sessionkey",
      "credential",  "cookie",     "sessionid",    "masterauth", "authorization", "authkey"};
  constexpr std::array<std::string_view, 6> kWords{" pw ", " pwd ", " pass ", " auth ", " jwt ", " creds "};
  // Names such as `tokenizer` and `max_tokens` are about a parser or a language model, not about access tokens.
  constexpr std::array<std::string_view, 5> kOtherTokens{"tokeniz", " max ", " min ", " num ", " count "};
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
  // "key" counts only in options and upper-case settings: `STRIPE_KEY` and `--client-key`, but not `sort_key`.
  const bool is_setting = name.starts_with("--") || std::none_of(name.begin(), name.end(), is_lower);
  if (is_setting && words.ends_with(" key ") && letters != "key") return true;
  return holds_any(letters, kParts) || holds_any(words, kWords) ||
         (letters.find("token") != kNone && !holds_any(words, kOtherTokens));
}

std::string wholly_masked(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::size_t length = take_source_line(text).size();
    result.append(length > 0 ? kMask : "").append(before.substr(length, before.size() - text.size() - length));
  }
  return result;
}

std::string masked(std::string_view text) { return with_masks(text, false); }
std::string masked_template(std::string_view text) { return with_masks(text, true); }

std::string command_text(std::span<const std::string> arguments, Secrets secrets) {
  OptionSecrets options;
  std::string line;
  for (const std::string& argument : arguments) {
    if (line.size() > kMaxCommandLine) break;
    const std::size_t hidden = options.in_next(argument).size();
    std::string rest = argument.substr(0, argument.size() - hidden);
    if (line.ends_with(" -c ")) rest = masked_source(rest);
    line += secrets == Secrets::Shown ? argument : masked(rest).append(hidden > 0 ? kMask : "");
    line += ' ';
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line.size() > kMaxCommandLine ? line.substr(0, kMaxCommandLine) + "…" : line;
}

}  // namespace pystack
