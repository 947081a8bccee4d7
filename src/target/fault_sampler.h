#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

#include "base/address.h"
#include "base/result.h"
#include "target/stack_sampler.h"

namespace pystack {

struct PageFault {
  Pid pid = 0;
  Pid tid = 0;
  std::chrono::steady_clock::time_point time;
  Address address = 0;
  Address pc = 0;
  bool was_mapped = false;  // The page was there already, as before a copy on write.

  // Only some faults have a stack. Each of those was chosen from about `period` faults.
  std::optional<StackSample> sample = {};
  std::uint64_t period = 0;
};

// Has the kernel report the page faults of some processes, which stops none of them.
class FaultSampler {
 public:
  FaultSampler() = default;
  FaultSampler(const FaultSampler&) = delete;
  FaultSampler& operator=(const FaultSampler&) = delete;
  virtual ~FaultSampler() = default;

  // Covers the threads that start later too. The error is for the user.
  virtual Result<void> watch(Pid pid) = 0;
  virtual void unwatch(Pid pid) = 0;

  // The faults since the last call, oldest first, valid until the next.
  virtual std::span<const PageFault> take() = 0;

  // How many that has lacked since the last call, because they came too fast.
  virtual std::uint64_t take_lost_count() = 0;
};

}  // namespace pystack
