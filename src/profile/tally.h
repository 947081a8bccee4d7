#pragma once

#include <cstdint>

#include "base/integer_map.h"
#include "profile/stack_table.h"
#include "profile/tag_table.h"

namespace pystack {

// The weight of samples: nanoseconds if the recording is timed, or else bytes or the unit of the imported file. It is
// floating-point because the time of many tasks, or of a merged fleet, overflows 64 bits of nanoseconds.
using Weight = double;

// A sum of samples. All percentages and times are computed from `weight`; `samples` only indicates their statistical
// precision.
struct Tally {
  std::uint64_t samples = 0;
  Weight weight = 0;

  [[nodiscard]] bool empty() const { return samples == 0 && weight == 0; }

  Tally& operator+=(const Tally& other) {
    samples += other.samples;
    weight += other.weight;
    return *this;
  }
  bool operator==(const Tally&) const = default;
};

// That many samples of weight one, as in a file that has only counts.
constexpr Tally counted(std::uint64_t samples) { return {samples, static_cast<Weight>(samples)}; }

// The key by which a profile aggregates its samples.
struct SampleKey {
  TagSetId tags = kNoTags;
  StackId stack = kEmptyStack;

  [[nodiscard]] std::uint64_t packed() const { return pair_key(tags, stack); }
  static SampleKey unpack(std::uint64_t key) { return {static_cast<TagSetId>(key >> 32), static_cast<StackId>(key)}; }
};

}  // namespace pystack
