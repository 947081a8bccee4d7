#pragma once

#include <stdexcept>
#include <string>

namespace pystack::input {

// Why a file cannot be read, and the remedy. Each reader that it passes puts the place before it, and `read_profile`
// makes it an Error.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Refusal(std::string(otherwise) + ". The file is damaged: copy or record it again.");
}

}  // namespace pystack::input
