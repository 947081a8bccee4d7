#pragma once

#include <string>
#include <string_view>

namespace pystack {

// Follows the words of a command, and tells which of them are the values of options that take a secret.
class OptionSecrets {
 public:
  // The secret with which the next word ends. Empty if it has none.
  std::string_view in_next(std::string_view word);

  struct ShortOption;

 private:
  [[nodiscard]] bool takes_secret(std::string_view option) const;

  std::string last_option_;
  const ShortOption* short_option_ = nullptr;  // Of the last program that was named.
};

}  // namespace pystack
