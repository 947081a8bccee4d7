#pragma once

#include <span>

#include "record/sample.h"
#include "target/fault_sampler.h"

namespace pystack {

inline constexpr const char* kMemoryNotSampledMarker = "<not sampled>";

// The bytes that a profile of memory gives to each key. Those with `kEmptyStack` were not sampled.
struct Charges {
  IntegerMap<double> bytes;  // By `SampleKey::packed`.
  double rough = 0;          // As `Recording::rough_bytes`.
};

// Finds out for one process to which stacks its new memory belongs.
class MemoryAccount {
 public:
  MemoryAccount() = default;
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;
  virtual ~MemoryAccount() = default;

  virtual void add_fault(const PageFault& /*fault*/) {}

  // The faults before this tick have all been given. The samples have only the tags that the profile keeps.
  virtual void add_tick(const Tick& tick, std::span<const Sample> samples) = 0;

  // Adds what is resident now or, if the process has ended, what was before it began to free everything.
  virtual void charge(Charges& charges) = 0;
};

}  // namespace pystack
