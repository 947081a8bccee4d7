#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

namespace pystack {

// An address in the target. It is never dereferenced here.
using Address = std::uint64_t;

// A process or thread id, as seen from our own pid namespace unless a declaration says otherwise.
using Pid = std::int64_t;

constexpr std::size_t kWord = sizeof(Address);

// The smallest page of any supported system: memory is readable or not in aligned blocks of this size.
constexpr std::size_t kPage = 4096;

// The offset of a member of type T in one of the target's structures. Converts to false if this version of the
// structure has no such member.
template <class T>
struct Field {
  static constexpr std::uint32_t kAbsent = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t offset = kAbsent;

  explicit operator bool() const { return offset != kAbsent; }
  [[nodiscard]] std::uint32_t end() const { return *this ? offset + static_cast<std::uint32_t>(sizeof(T)) : 0; }
};

template <class T>
T load(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Reads a member from our copy of a structure, which must extend to `field.end()`. An absent member reads as zero.
template <class T>
T load(const std::byte* structure, Field<T> field) {
  return field ? load<T>(structure + field.offset) : T{};
}

}  // namespace pystack
