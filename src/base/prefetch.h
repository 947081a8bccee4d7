#pragma once

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif

namespace pystack {

// Asks the CPU to load these bytes into its cache. The address need not be valid.
inline void prefetch(const void* bytes) {
#if defined(_MSC_VER) && !defined(__clang__)
  _mm_prefetch(static_cast<const char*>(bytes), _MM_HINT_T0);
#else
  __builtin_prefetch(bytes);
#endif
}

}  // namespace pystack
