#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "arch/cpu.h"
#include "base/result.h"

// This folder holds the logic of the macOS back end. It reaches the system only through `Kernel`, so that any POSIX
// system can build it and test it against a model of the kernel.
namespace pystack::platform::macos {

// A `mach_port_name_t`. 0 is MACH_PORT_NULL.
using PortName = std::uint32_t;

struct ThreadIdentity {
  Pid id = 0;           // What `pthread_threadid_np` gives. No two threads ever get the same.
  Address storage = 0;  // The address of the thread's thread-specific data.
};

struct ThreadActivity {
  bool is_running = false;  // On a CPU, or waiting for one.
  std::uint64_t time = 0;   // CPU time in nanoseconds, with a resolution of a microsecond.
  std::string name;
};

struct Region {
  Address start = 0;
  Address end = 0;
  bool holds_code = false;
};

struct MappedRegion {
  Address end = 0;
  std::string path;  // Empty if it maps no file.
};

// What any user may learn about any process.
struct ProcessFacts {
  Pid parent = 0;
  std::uint32_t user = 0;
  std::string name;                         // The first 15 bytes of its program's name.
  bool is_forked = false;                   // It has made no exec since its fork.
  std::optional<std::uint64_t> start = {};  // In microseconds since 1970. Only root and its own user learn this.
};

struct Signature {
  bool is_apples = false;
  bool is_hardened = false;
  bool allows_debuggers = false;
};

struct Folders {
  std::string root;  // Empty unless it has called chroot.
  std::string working;
};

// Each method wraps one system call, and returns nullopt, 0 or an empty list if that fails. The caller must release
// every port that is returned.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  // Calls `task_for_pid`. The port dies when the process exits or calls exec. Unless we are root, the call waits for
  // the taskgated daemon, possibly forever.
  virtual PortName task_of(Pid pid) = 0;
  virtual void release(PortName port) = 0;

  // All of the range or nothing. Fails with Unmapped or ProcessGone.
  virtual Read<void> read(PortName task, Address address, std::span<std::byte> into) = 0;

  // The address of `dyld_all_image_infos`: 0 until dyld has registered it, and nullopt once the task is dead.
  virtual std::optional<Address> image_list(PortName task) = 0;

  // The region that holds the address, or else the next.
  virtual std::optional<Region> region_from(PortName task, Address address) = 0;

  // Stops all threads, and returns a token once none is on a CPU. They resume when the token is passed to `resume`, or
  // is destroyed with our process. Their system calls are not interrupted.
  virtual PortName suspend(PortName task) = 0;
  virtual void resume(PortName token) = 0;

  // Oldest first.
  virtual std::vector<PortName> threads_of(PortName task) = 0;
  virtual std::optional<ThreadIdentity> identity_of(PortName thread) = 0;
  virtual std::optional<ThreadActivity> activity_of(PortName thread) = 0;
  virtual std::optional<cpu::Registers> registers_of(PortName thread) = 0;

  // All processes, or the children of one. Some may have ended.
  virtual std::vector<Pid> processes(std::optional<Pid> parent) = 0;

  // Returns nullopt if the process has ended, even if it is still a zombie.
  virtual std::optional<ProcessFacts> facts_of(Pid pid) = 0;
  virtual std::optional<Signature> signature_of(Pid pid) = 0;

  // These five work only for root and for the process's own user. `arguments_of` returns the raw `KERN_PROCARGS2` data.
  virtual std::optional<std::string> arguments_of(Pid pid) = 0;
  virtual std::optional<std::uint64_t> address_space_of(Pid pid) = 0;
  virtual std::optional<std::uint64_t> resident_size_of(Pid pid) = 0;
  virtual std::optional<Folders> folders_of(Pid pid) = 0;
  virtual std::optional<MappedRegion> mapping_from(Pid pid, Address address) = 0;  // As `region_from`, with no port.
};

// The real kernel. It is defined only on macOS.
Kernel& kernel();

// Owns a right to a port, or none.
class Port {
 public:
  Port(Kernel& kernel, PortName name) : kernel_(&kernel), name_(name) {}
  Port(Port&& other) noexcept : kernel_(other.kernel_), name_(std::exchange(other.name_, 0)) {}
  Port& operator=(Port&& other) noexcept {
    std::swap(kernel_, other.kernel_);
    std::swap(name_, other.name_);
    return *this;
  }
  ~Port() {
    if (name_ != 0) kernel_->release(name_);
  }

  explicit operator bool() const { return name_ != 0; }
  [[nodiscard]] PortName name() const { return name_; }

 private:
  Kernel* kernel_;
  PortName name_;
};

}  // namespace pystack::platform::macos
