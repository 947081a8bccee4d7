#include "base/option_secrets.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/secrets.h"
#include "base/source_path.h"

namespace pystack {

// A one-letter option that takes a secret, but only for programs whose name begins with `program`.
struct OptionSecrets::ShortOption {
  std::string_view program, option;
  bool is_attached;  // The value must be attached, as in `-pSECRET`: a bare `-p` prompts for it.
};

namespace {

constexpr std::array<OptionSecrets::ShortOption, 9> kShortOptions{{{"mysql", "-p", true},
                                                                   {"mariadb", "-p", true},
                                                                   {"mongo", "-p", false},
                                                                   {"sshpass", "-p", false},
                                                                   {"login", "-p", false},
                                                                   {"twine", "-p", false},
                                                                   {"redis-cli", "-a", false},
                                                                   {"ldap", "-w", false},
                                                                   {"curl", "-u", false}}};

constexpr auto kNone = std::string_view::npos;

}  // namespace

bool OptionSecrets::takes_secret(std::string_view option) const {
  if (short_option_ != nullptr && option == short_option_->option) return !short_option_->is_attached;
  if (option == "--user") return short_option_ != nullptr && short_option_->option == "-u";
  return !option.empty() && !option.starts_with("--no-") && option.find('=') == kNone && names_secret(option);
}

std::string_view OptionSecrets::in_next(std::string_view word) {
  if (word.empty()) {
    last_option_.clear();
    return word;
  }
  const std::string option = std::exchange(last_option_, word.starts_with('-') ? word : "");
  const bool is_option = word.starts_with("--") || (word.starts_with('-') && word.size() == 2);
  if (!is_option && takes_secret(option)) return word;
  if (word.starts_with("pass:")) return word.substr(word.find(':') + 1);  // As OpenSSL takes a password.
  if (short_option_ != nullptr && word.starts_with(short_option_->option)) return word.substr(2);
  const std::string_view program = base_name(word);
  for (const ShortOption& next : kShortOptions) {
    if (program.starts_with(next.program) && (program.find_first_of("._") == kNone || program.ends_with(".exe")))
      short_option_ = &next;
  }
  // Matches `--password=X`, or `PASSWORD=X` as after `env`. A script or a connection string continues after the value,
  // so masking the rest of the word would hide too much: `masked` deals with those.
  const std::string_view name = word.substr(0, word.find('='));
  const bool goes_on =
      word.find(' ') != kNone && !word.starts_with('-') && (option == "-c" || word.find('=', word.find(' ')) != kNone);
  const bool is_setting = name.size() < word.size() && std::all_of(name.begin(), name.end(), is_in_setting_name);
  return is_setting && !goes_on && names_secret(name) ? word.substr(name.size() + 1) : std::string_view();
}

}  // namespace pystack
