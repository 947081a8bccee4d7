#pragma once

#include "arch/aarch64.h"
#include "arch/x86_64.h"

// All that unwinding needs to know of this build's CPU: its registers, and the few instructions that build a frame.
// Each CPU's header has the same names, and x86_64.h says what they mean.
namespace pystack {

#if defined(__aarch64__) || defined(_M_ARM64)
namespace cpu = aarch64;
#elif defined(__x86_64__) || defined(_M_X64)
namespace cpu = x86_64;
#else
#error "pystack-sample builds for x86-64 and aarch64 only."
#endif

}  // namespace pystack
