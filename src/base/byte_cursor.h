#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace pystack {

// Reads untrusted bytes in order. A read past the end returns zero and sets `overran`.
class ByteCursor {
 public:
  explicit ByteCursor(std::span<const std::byte> bytes) : bytes_(bytes) {}

  [[nodiscard]] bool at_end() const { return position_ >= bytes_.size(); }
  [[nodiscard]] bool overran() const { return position_ > bytes_.size(); }

  std::uint8_t next() {
    const std::size_t position = position_++;
    return position < bytes_.size() ? std::to_integer<std::uint8_t>(bytes_[position]) : 0;
  }

  // Stops at the end, and never sets `overran`.
  void skip(std::uint64_t count) {
    position_ += at_end() ? 0 : std::min<std::uint64_t>(count, bytes_.size() - position_);
  }

 private:
  std::span<const std::byte> bytes_;
  std::size_t position_ = 0;
};

}  // namespace pystack
