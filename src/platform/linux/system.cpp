#include "platform/posix/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "platform/linux/procfs.h"

namespace pystack::platform {

int take_signal(const sigset_t& signals, Duration limit) {
  constexpr std::chrono::seconds kSecond(1);
  const timespec timeout{limit / kSecond, (limit % kSecond).count()};
  return sigtimedwait(&signals, nullptr, &timeout);
}

bool open_pipe(std::array<int, 2>& ends) { return pipe2(ends.data(), O_CLOEXEC) == 0; }

void close_descriptors_from(int first) { closefrom(first); }

void rename_process(const char* name) {
  prctl(PR_SET_NAME, name);
  const std::size_t room = read_proc_file("/proc/self/cmdline").value_or("").size();
  const std::string_view text = name;
  if (room > text.size()) text.copy(static_cast<char*>(std::memset(program_invocation_name, 0, room)), text.size());
}

bool end_with_parent() { return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0; }

Duration exchange_timer_slack(Duration slack) {
  const Duration before(prctl(PR_GET_TIMERSLACK));
  prctl(PR_SET_TIMERSLACK, static_cast<unsigned long>(slack.count()));
  return before;
}

// Linux honours `sched_runtime` for SCHED_OTHER from 6.12 on.
Duration exchange_time_slice(Duration slice) {
  // `sched_attr`, whose header clashes with the C library's.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER) {
    return slice;
  }
  const Duration before(std::exchange(attributes.runtime, static_cast<std::uint64_t>(slice.count())));
  syscall(SYS_sched_setattr, 0, &attributes, 0);
  return before;
}

void free_start_of(int descriptor, off_t size) {
  fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, size);
}

File create_in_memory() { return File(fdopen(memfd_create("pystack-sample", MFD_CLOEXEC), "w+b")); }

}  // namespace pystack::platform
