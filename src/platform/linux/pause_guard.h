#pragma once

#include <array>
#include <string_view>

#include "base/address.h"
#include "base/integer_map.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {

// Tells which threads of one process a pause could harm.
//
// To a system call, a pause is like a signal. Most calls go on afterwards, but some fail with EINTR, and a long write
// to a pipe, a terminal or a socket returns short. Few programs expect the latter: `python -u` drops the rest. The
// kernel does not say which call a running thread is in, so a thread that is known to make such writes is never paused.
class PauseGuard {
 public:
  explicit PauseGuard(Pid pid) : pid_(pid) {}

  // `call` is what the thread's `syscall` file holds. True if a pause could harm it.
  bool weigh(Pid tid, std::string_view call);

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

  std::string_view read(Pid tid, Descriptor& file, std::string_view name);
  bool has_written_much(Pid tid, Watched& watched);
  [[nodiscard]] bool sleeps_in_long_write(Pid tid, std::string_view call) const;
  void note_writer(Pid tid);

  Pid pid_;
  IntegerMap<Watched> watched_;
  IntegerMap<bool> writers_;
  std::array<char, 256> text_{};
};

}  // namespace pystack::platform
