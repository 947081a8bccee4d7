#pragma once

#include <string_view>

#include "base/address.h"
#include "base/integer_map.h"
#include "platform/linux/call_files.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {

// Tells which threads of one process a pause could harm.
//
// A ptrace stop interrupts a system call like a signal does. Most calls restart afterwards, but some fail with EINTR,
// and a long write to a pipe, a terminal or a socket returns a short count. Few programs expect that: `python -u` drops
// the rest of the data. The kernel does not say which call a running thread is in, so a thread that has been seen to
// make such writes is never paused. Neither is a thread that cannot be checked.
class PauseGuard {
 public:
  PauseGuard(Pid pid, CallFiles& files) : pid_(pid), files_(files) {}

  // Whether a pause could harm a thread whose `syscall` file has this content.
  bool pause_is_unsafe(Pid tid, const SyscallFile& file);

  // Reads the thread's `io` and `syscall` files now, and decides from both. Call it immediately before a pause.
  bool pause_is_unsafe(Pid tid);

 private:
  // The counters `syscw`, `wchar` and `write_bytes` of a thread's `io` file.
  struct Writes {
    std::uint64_t calls;
    std::uint64_t bytes;
    std::uint64_t stored_bytes;
  };

  struct Watched {
    Descriptor call;
    Descriptor io;
    Writes writes;
  };

  static bool has_written_much(std::string_view io, Watched& watched);
  [[nodiscard]] bool sleeps_in_long_write(Pid tid, const SystemCall& call) const;
  void note_writer(Pid tid);

  Pid pid_;
  CallFiles& files_;
  IntegerMap<Watched> watched_;
  IntegerMap<bool> writers_;
};

}  // namespace pystack::platform
