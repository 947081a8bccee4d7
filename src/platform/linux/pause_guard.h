#pragma once

#include <string_view>

#include "base/address.h"
#include "base/integer_map.h"
#include "platform/linux/call_files.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {

// Tells which threads of one process a pause could harm.
//
// To a system call, a pause is like a signal. Most calls go on afterwards, but some fail with EINTR, and a long write
// to a pipe, a terminal or a socket returns short. Few programs expect the latter: `python -u` drops the rest. The
// kernel does not say which call a running thread is in, so a thread that is known to make such writes is never paused.
// Nor is one that cannot be checked.
class PauseGuard {
 public:
  PauseGuard(Pid pid, CallFiles& files) : pid_(pid), files_(files) {}

  // Whether a pause could harm a thread whose `syscall` file has this content.
  bool weigh(Pid tid, const SyscallFile& file);

  // The same as of this instant, for the moment before a pause.
  bool minds_pause(Pid tid);

 private:
  // From a thread's `io` file.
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
