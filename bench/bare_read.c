// usage: bare_read DEPTH
// The ceiling for a sampler that copies the stack: prints how often a second the system call alone can fetch three
// small structures and DEPTH small frames from a busy process.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { kStructures = 3, kStructureSize = 128, kFrameSize = 96, kSpacing = 16384, kSize = 1 << 20 };

int main(int count, char** arguments) {
  static char memory[kSize], copy[kSize];
  const size_t stack_size = count == 2 ? strtoul(arguments[1], NULL, 10) * kFrameSize : 0;
  if (stack_size == 0 || stack_size > kSize - kStructures * kSpacing) return 2;
  memset(memory, 1, sizeof memory);
  struct iovec from[kStructures + 1];
  for (int index = 0; index <= kStructures; ++index) {
    from[index] = (struct iovec){memory + index * kSpacing, index < kStructures ? kStructureSize : stack_size};
  }
  const pid_t busy = fork();
  if (busy < 0) return 1;
  for (volatile char* top = memory + kStructures * kSpacing + stack_size - 1; busy == 0;) ++*top;

  const struct iovec into = {copy, sizeof copy};
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  long reads = 0;
  for (now = start; now.tv_sec - start.tv_sec + (now.tv_nsec - start.tv_nsec) / 1e9 < 1; ++reads) {
    if (process_vm_readv(busy, &into, 1, from, kStructures + 1, 0) < 0) break;
    clock_gettime(CLOCK_MONOTONIC, &now);
  }
  kill(busy, SIGKILL);
  printf("%ld\n", reads);
  return reads == 0;
}
