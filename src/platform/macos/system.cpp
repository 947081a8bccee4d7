#include "platform/posix/system.h"

#include <crt_externs.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "platform/macos/logic/signal_wait.h"
#include "platform/posix/number.h"

namespace pystack::platform {

int take_signal(const sigset_t& signals, Duration limit) { return macos::poll_for_signal(signals, limit); }

bool open_pipe(std::array<int, 2>& ends) {
  return pipe(ends.data()) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

void close_descriptors_from(int first) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/dev/fd", error), end; !error && entry != end;
       entry.increment(error)) {
    numbers.push_back(static_cast<int>(to_number(entry->path().filename().native())));
  }
  for (const int number : numbers) {
    if (number >= first) close(number);
  }
}

// The name that the kernel keeps cannot be changed, but the arguments can.
void rename_process(const char* name) {
  const std::span<char*> arguments(*_NSGetArgv(), static_cast<std::size_t>(*_NSGetArgc()));
  for (char* argument : arguments) std::strncpy(argument, argument == arguments[0] ? name : "", std::strlen(argument));
}

// No call does this.
bool end_with_parent() { return true; }

// The kernel chooses these, by the thread's class of service.
Duration exchange_timer_slack(Duration slack) { return slack; }
Duration exchange_time_slice(Duration slice) { return slice; }

// It takes only whole blocks.
void free_start_of(int descriptor, off_t size) {
  constexpr off_t kBlock = 1 << 16;
  fpunchhole_t hole{0, 0, 0, size / kBlock * kBlock};
  if (hole.fp_length > 0) fcntl(descriptor, F_PUNCHHOLE, &hole);
}

File create_in_memory() { return nullptr; }

}  // namespace pystack::platform
