#pragma once

#include <tsl/robin_map.h>

#include <cstddef>
#include <cstdint>

namespace pystack {

// Two ids as one key of a hash map.
constexpr std::uint64_t pair_key(std::uint32_t high, std::uint32_t low) { return std::uint64_t{high} << 32 | low; }

// robin_map takes the low bits of a hash, and std::hash leaves integers as they are: aligned addresses and pairs of
// small ids would all collide.
struct MixingHash {
  std::size_t operator()(std::uint64_t key) const {
    key = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL;
    return key ^ key >> 29;
  }
};

template <class Value>
using IntegerMap = tsl::robin_map<std::uint64_t, Value, MixingHash>;

}  // namespace pystack
