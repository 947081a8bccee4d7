#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arch/cpu.h"
#include "base/result.h"

namespace pystack {

struct Mapping {
  Address start = 0;
  Address end = 0;
  std::uint64_t offset = 0;
  std::uint64_t file = 0;  // Tells one file from another, as an inode does. 0 for anonymous memory.
  std::string path;        // For `Target::open_path`.
  bool holds_code = false;
  bool is_program = false;

  bool operator==(const Mapping&) const = default;
};

struct ThreadStatus {
  Pid tid = 0;
  std::uint64_t progress = 0;  // It changes when the thread runs.
  bool running = false;

  // Where a thread that is blocked will go on. Null if only a pause can tell.
  Address pc = 0;
  Address sp = 0;
  bool minds_pause = false;   // A pause could end its wait early, or cut a write short.
  bool is_unchecked = false;  // It counts as minding only because the system does not say what it does.
};

// What unwinding needs of a `Target` besides its memory and its files.
class NativeView {
 public:
  NativeView() = default;
  NativeView(const NativeView&) = delete;
  NativeView& operator=(const NativeView&) = delete;
  virtual ~NativeView() = default;

  // In rising order: those that hold code, and those of the start of a file.
  [[nodiscard]] virtual Read<std::vector<Mapping>> mappings() const = 0;

  // Every thread, by rising id, valid until the next call. One that has long been idle may be seen to wake a few
  // milliseconds late. One that has woken but has not had a CPU yet shows as running only `with_runnable`.
  virtual std::span<const ThreadStatus> survey(bool with_runnable) = 0;

  // One thread of the last survey, as it is this instant. Nothing if it has ended.
  virtual std::optional<ThreadStatus> status_of(Pid tid) = 0;

  // Only within the action of `Target::while_paused`, for a thread that did stop.
  [[nodiscard]] virtual std::optional<cpu::Registers> registers_of(Pid tid) const = 0;

  // The name that the system has for the thread. May be empty.
  [[nodiscard]] virtual std::string name_of(Pid tid) const = 0;

  // The id by which the process knows itself.
  [[nodiscard]] virtual Pid own_pid() const = 0;
};

}  // namespace pystack
