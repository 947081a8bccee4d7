#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/kernel_wait.h"
#include "target/host.h"

namespace pystack {

// What a thread waits on that other processes can have too, and the processes that could end that wait.
struct Peers {
  enum class Link : std::uint8_t {
    None,        // Nothing that leads to another process, or nothing that we can follow.
    Pipe,        // `pids` have its other end.
    Socket,      // The same, for a socket that we accepted or that is one of a pair.
    Connection,  // The same, for a socket that we connected to a server. That may be on another host.
    FileLock,    // `pids` hold it.
    Semaphore,   // `pids` have it mapped.
    Child,       // `pids` are the children that it waits for.
  };

  Link link = Link::None;
  std::vector<Pid> pids = {};  // In ascending order. The waiter's own process may be among them.

  // Nothing else can end the wait but these processes and the waiter's own: no time-out, no device and no other host.
  bool is_complete = false;

  std::uint64_t semaphore = 0;  // As `KernelView::semaphore_at`.
  std::uint16_t local_port = 0;
};

struct ProcessFacts {
  Pid parent = 0;
  bool is_fork = false;         // It has made no exec since its fork.
  bool catches_signals = true;  // It has a handler for some signal that can be sent to it, but SIGINT and SIGCHLD.
  std::vector<Pid> signalling_children = {};  // Its children, if it has a handler for SIGCHLD.
  std::vector<Pid> threads = {};
};

// What the kernel says about the ties between processes. Tables are read once, so one view serves one dump.
// This base class is the view of a system that says nothing.
class KernelView {
 public:
  KernelView() = default;
  KernelView(const KernelView&) = delete;
  KernelView& operator=(const KernelView&) = delete;
  virtual ~KernelView() = default;

  virtual ProcessFacts facts_of(Pid /*pid*/) { return {}; }

  // `wait` is that of a thread of this process.
  virtual Peers peers_of(Pid /*pid*/, const KernelWait& /*wait*/) { return {}; }

  // A number for the POSIX semaphore at that address, which is the same in every process that has it. 0 if unknown.
  virtual std::uint64_t semaphore_at(Pid /*pid*/, Address /*address*/) { return 0; }

  // How many bytes the thread has read and written so far, but for those of `recv` and `send`.
  virtual std::uint64_t bytes_moved(Pid /*pid*/, Pid /*tid*/) { return 0; }

  // The time since the thread was last on a CPU. Zero while it runs or waits for one.
  virtual std::optional<Duration> time_asleep(Pid /*pid*/, Pid /*tid*/) { return std::nullopt; }
};

}  // namespace pystack
