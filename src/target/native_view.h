#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arch/cpu.h"
#include "base/result.h"
#include "target/stack_sampler.h"

namespace pystack {

struct Mapping {
  Address start = 0;
  Address end = 0;
  std::uint64_t offset = 0;
  std::uint64_t file = 0;  // Identifies the file, like an inode number. 0 for anonymous memory.
  std::string path;        // For `Target::open_path`.
  bool holds_code = false;
  bool is_program = false;

  bool operator==(const Mapping&) const = default;
};

struct ThreadStatus {
  Pid tid = 0;
  std::uint64_t progress = 0;  // A counter that changes whenever the thread has run.
  bool running = false;

  // The program counter and stack pointer of a blocked thread. Both are 0 if only a pause can get them.
  Address pc = 0;
  Address sp = 0;
  bool pause_is_unsafe = false;  // A pause could end the thread's wait early, or cut a write short.
  bool is_unchecked = false;     // `pause_is_unsafe` is set only because the system does not say what the thread does.
};

// What unwinding needs of a `Target` besides its memory and its files.
class NativeView {
 public:
  NativeView() = default;
  NativeView(const NativeView&) = delete;
  NativeView& operator=(const NativeView&) = delete;
  virtual ~NativeView() = default;

  // The mappings that hold code or the start of a file, in ascending order.
  [[nodiscard]] virtual Read<std::vector<Mapping>> mappings() const = 0;

  // The status of every thread, by ascending id, valid until the next call. When a long-idle thread wakes, that may
  // show a few milliseconds late. A thread that has woken but has not had a CPU yet shows as running only if
  // `with_runnable` is set.
  virtual std::span<const ThreadStatus> poll_threads(bool with_runnable) = 0;

  // The current status of a thread that the last `poll_threads` listed. Returns nullopt if it has ended.
  virtual std::optional<ThreadStatus> status_of(Pid tid) = 0;

  // Only within the action of `Target::while_paused`, for a thread that did stop.
  [[nodiscard]] virtual std::optional<cpu::Registers> registers_of(Pid tid) const = 0;

  // Null on a system that has no such samples. There, a pause does a thread no harm.
  virtual StackSampler* sampler() { return nullptr; }

  // The name that the system has for the thread. May be empty.
  [[nodiscard]] virtual std::string name_of(Pid tid) const = 0;

  // The process's id in its own pid namespace.
  [[nodiscard]] virtual Pid own_pid() const = 0;

  // Tells an open file from every other on the machine, and from its own earlier contents. May be empty.
  [[nodiscard]] virtual std::string identity_of(std::FILE* /*file*/) const { return {}; }
};

}  // namespace pystack
