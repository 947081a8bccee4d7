#pragma once

#include <map>

#include "corefile/modules.h"
#include "target/native_view.h"

namespace pystack::corefile {

// All the constructor's arguments must outlive the view.
class CoreNativeView final : public NativeView {
 public:
  CoreNativeView(Target& target, const DumpedMemory& memory, const Modules& modules, const Notes& notes);

  [[nodiscard]] Read<std::vector<Mapping>> mappings() const override;
  std::span<const ThreadStatus> poll_threads(bool /*with_runnable*/) override { return statuses_; }
  std::optional<ThreadStatus> status_of(Pid tid) override;
  [[nodiscard]] std::optional<cpu::Registers> registers_of(Pid tid) const override;
  [[nodiscard]] std::string name_of(Pid /*tid*/) const override { return {}; }
  [[nodiscard]] Pid own_pid() const override { return notes_.pid; }

 private:
  Target& target_;
  const DumpedMemory& memory_;
  const Modules& modules_;
  const Notes& notes_;
  std::map<Pid, const CoreThread*> threads_;
  std::vector<ThreadStatus> statuses_;
};

}  // namespace pystack::corefile
