#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>

#include "target/host.h"

// What the files of this folder need beyond POSIX. The folder of each system defines it.
namespace pystack::platform {

// Waits at most `limit` for one of these signals, which must be blocked. Returns its number, or -1, possibly before the
// limit. Call it only on the process's first thread.
int take_signal(const sigset_t& signals, Duration limit);

// A pipe whose ends close at an exec. False, with errno set, if it fails.
bool open_pipe(std::array<int, 2>& ends);

void close_descriptors_from(int first);

// Changes the name and the command line by which other programs list this process.
void rename_process(const char* name);

// The functions below are best-effort: on some systems they do nothing.

// Asks the kernel to kill this process when the thread that forked it exits. Returns false with errno set on failure.
bool end_with_parent();

// Sets how late this thread's timers may fire, and returns the previous value.
Duration exchange_timer_slack(Duration slack);

// Sets the scheduler time slice that this thread asks for, and returns the previous value. A shorter slice gets the
// thread a CPU sooner when it wakes, without changing its share of CPU time.
Duration exchange_time_slice(Duration slice);

// Frees the disk space of a file's first `size` bytes, which will not be read again.
void free_start_of(int descriptor, off_t size);

// Creates an anonymous file in memory, or returns null.
File create_in_memory();

}  // namespace pystack::platform
