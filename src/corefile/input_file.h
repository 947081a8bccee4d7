#pragma once

#include <cstdint>
#include <span>

#include "target/target.h"

namespace pystack::corefile {

// A file that is read at offsets. It is never mapped: one that shrinks under a mapping would kill us.
class InputFile {
 public:
  explicit InputFile(File file);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }

  // False unless the file has all those bytes.
  [[nodiscard]] bool read(std::uint64_t offset, std::span<std::byte> into) const;

  // The same, with zeros for what lies past the end, as in a mapping.
  [[nodiscard]] bool read_padded(std::uint64_t offset, std::span<std::byte> into) const;

  // The file, at its start.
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
