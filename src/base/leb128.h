#pragma once

#include <cstdint>
#include <optional>

namespace pystack {

// Decodes an unsigned LEB128 number from the bytes that `next` returns. Returns nullopt if it is longer than ten bytes.
template <class NextByte>
std::optional<std::uint64_t> read_leb128(NextByte next) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const std::uint8_t byte = next();
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

}  // namespace pystack
