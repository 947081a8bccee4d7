#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "arch/cpu.h"
#include "platform/linux/pause_guard.h"
#include "target/target.h"

namespace pystack::platform {

// Pauses threads of process `pid`.
class Pauser {
 public:
  Pauser(Pid pid, CallFiles& files) : pid_(pid), guard_(pid, files) {}
  Pauser(const Pauser&) = delete;
  Pauser& operator=(const Pauser&) = delete;
  ~Pauser();

  // Keeps the tracing thread alive between pauses, which makes them cheaper. Our process must not fork afterwards.
  void keep_tracer() { keeps_tracer_ = true; }

  [[nodiscard]] PauseGuard& guard() { return guard_; }

  // As `Target::while_paused`.
  void while_paused(const Target::ChooseThreads& choose, const Target::PausedAction& action);

 private:
  void serve();
  void share_cpu();
  bool trace(std::span<const Pid> tids);

  Pid pid_;
  PauseGuard guard_;
  bool keeps_tracer_ = false;
  std::thread tracer_;
  int tracer_cpu_ = -1;
  std::mutex mutex_;
  std::condition_variable changed_;
  const Target::ChooseThreads* choose_ = nullptr;
  const Target::PausedAction* action_ = nullptr;  // Null unless a pause is asked for or under way.
  std::exception_ptr thrown_;
  bool tracer_ends_ = false;

  std::vector<Pid> interrupted_;
  std::vector<Pid> stopped_;
  std::vector<long> signals_;
};

// As `NativeView::registers_of`.
std::optional<cpu::Registers> paused_registers(Pid tid);

}  // namespace pystack::platform
