#pragma once

#include <stdexcept>

namespace pystack::input {

// Why a file cannot be read, and the remedy. Each reader that it passes puts the place before it, and `read_profile`
// makes it an Error.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace pystack::input
