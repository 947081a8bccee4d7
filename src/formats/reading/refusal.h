#pragma once

#include <stdexcept>
#include <string>

namespace pystack::input {

// Thrown when a file cannot be read, with the reason and the remedy. Each reader that it propagates through prepends
// the position in the file, and `read_profile` converts it to an Error.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Refusal(std::string(otherwise) + ". The file is damaged: copy or record it again.");
}

}  // namespace pystack::input
