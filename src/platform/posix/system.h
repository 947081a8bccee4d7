#pragma once

#include <array>
#include <csignal>
#include <string_view>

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

}  // namespace pystack::platform
