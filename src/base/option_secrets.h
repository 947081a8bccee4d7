#pragma once

#include <string>
#include <string_view>

namespace pystack {

// Finds the values of options that take a secret, such as `--password X`. It is given a command's words one by one.
class OptionSecrets {
 public:
  // Takes the next word, and returns the suffix of it that is a secret, or an empty view.
  std::string_view in_next(std::string_view word);

  struct ShortOption;

 private:
  [[nodiscard]] bool takes_secret(std::string_view option) const;

  std::string last_option_;
  const ShortOption* short_option_ = nullptr;  // The short option of the last program that the command named.
};

}  // namespace pystack
