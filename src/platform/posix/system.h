#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>

#include "target/host.h"

// What the files of this folder need beyond POSIX. The folder of each system defines it.
namespace pystack::platform {

// Takes one of these signals, which are blocked, and waits for at most `limit`. Gives its number, or else -1, perhaps
// early. For a process's first thread only.
int take_signal(const sigset_t& signals, Duration limit);

// A pipe whose ends close at an exec. False, with errno set, if it fails.
bool open_pipe(std::array<int, 2>& ends);

void close_descriptors_from(int first);

// Changes the name and the command line by which other programs list this process.
void rename_process(const char* name);

// The rest do what the system allows, which may be nothing.

// Has this process killed when the thread that started it ends. False, with errno set, if that fails.
bool end_with_parent();

// Sets how late this thread's timers may fire, and gives what that was.
Duration exchange_timer_slack(Duration slack);

// Sets for how long this thread asks to keep a CPU at a time, and gives what that was. The shorter, the sooner it gets
// one when it wakes. Its share stays the same.
Duration exchange_time_slice(Duration slice);

// Gives back the space of a file's first bytes, which will not be read again.
void free_start_of(int descriptor, off_t size);

// A file that needs no folder, or null.
File create_in_memory();

}  // namespace pystack::platform
