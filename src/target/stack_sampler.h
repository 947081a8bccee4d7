#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "arch/cpu.h"

namespace pystack {

// A thread's registers and the innermost part of its stack, which the kernel copied at one instant.
struct StackSample {
  cpu::Registers registers;
  std::span<const std::byte> stack;  // From the stack pointer upwards.
};

// Has the kernel sample the running threads of one process, which stops none of them.
class StackSampler {
 public:
  enum class Outcome : std::uint8_t {
    Taken,
    Pending,      // None was asked for, or the thread has not had a CPU since.
    InKernel,     // The thread has since run only in the kernel, where we may not sample it. The request stands.
    Unavailable,  // The kernel refuses, or the limit on descriptors or on locked memory is reached.
  };

  StackSampler() = default;
  StackSampler(const StackSampler&) = delete;
  StackSampler& operator=(const StackSampler&) = delete;
  virtual ~StackSampler() = default;

  // False if no thread can be sampled. The first call may take some milliseconds.
  virtual bool is_available() = 0;

  // Asks for one sample, as soon as the thread is on a CPU. Returns false if an earlier request still stands.
  virtual bool request(Pid tid) = 0;

  // Call this after the requests. It waits some microseconds for their samples. With `yields`, it also lets a thread
  // have our own CPU for that time.
  virtual void wait(bool yields) = 0;

  // Each sample is given once, and is valid until the next call.
  virtual Outcome take(Pid tid, StackSample& sample) = 0;
};

}  // namespace pystack
