#pragma once

#include <cstdint>
#include <span>

#include "target/target.h"

namespace pystack::corefile {

// A file that is read at offsets. It is never mapped: if a mapped file shrinks, we get SIGBUS.
class InputFile {
 public:
  explicit InputFile(File file);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }

  // False unless the file has all those bytes.
  [[nodiscard]] bool read(std::uint64_t offset, std::span<std::byte> into) const;

  // Like `read`, but fills what lies past the end with zeros, as a mapping would.
  [[nodiscard]] bool read_padded(std::uint64_t offset, std::span<std::byte> into) const;

  // Gives up the file, rewound to its start.
  File release() &&;

 private:
  File file_;
  std::uint64_t size_ = 0;
};

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace pystack::corefile
