#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

namespace pystack {

// An address in the target. It is never dereferenced here.
using Address = std::uint64_t;

// A process or thread id. Unless a declaration says otherwise, it is the id as our caller sees it.
using Pid = std::int64_t;

constexpr std::size_t kWord = sizeof(Address);

// The smallest page of any supported system: memory is readable or not in aligned blocks of this size.
constexpr std::size_t kPage = 4096;

// Where a structure of the target keeps a member of type T. Converts to false if it has no such member.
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

// A member out of our copy of a structure, which must reach to `field.end()`. An absent member reads as zero.
template <class T>
T load(const std::byte* structure, Field<T> field) {
  return field ? load<T>(structure + field.offset) : T{};
}

}  // namespace pystack
