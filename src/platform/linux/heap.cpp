#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "platform/platform.h"

namespace pystack::platform {

// Makes glibc's malloc use one arena, grown once and backed by huge pages. Otherwise, page faults take a third of the
// time of a dump with many tasks.
void expect_burst_of_allocations() {
  constexpr int kRoom = 256 << 20;  // Address space: only touched pages take memory.
  constexpr int kLargestFromHeap = 32 << 20;
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, 2 * kRoom);
  mallopt(M_TOP_PAD, kRoom);
  auto* const before = static_cast<char*>(sbrk(0));
  void* volatile const growth = std::malloc(kLargestFromHeap / 2);
  std::free(growth);
  mallopt(M_TOP_PAD, kLargestFromHeap / 32);
  madvise(before, static_cast<std::size_t>(static_cast<char*>(sbrk(0)) - before), MADV_HUGEPAGE);
}

}  // namespace pystack::platform
