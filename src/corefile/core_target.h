#pragma once

#include <map>

#include "base/integer_map.h"
#include "corefile/core_native_view.h"
#include "corefile/modules.h"

namespace pystack::corefile {

class CoreTarget final : public Target {
 public:
  CoreTarget(DumpedMemory memory, Notes notes, std::vector<std::string> warnings, const CoreOptions& options,
             const FileAccess& files);

  [[nodiscard]] const Modules& modules() const { return modules_; }

  [[nodiscard]] Pid pid() const override { return notes_.pid; }
  [[nodiscard]] std::vector<std::string> arguments() const override;
  [[nodiscard]] std::optional<Account> account() const override { return notes_.account; }
  Read<void> read(std::span<ReadRequest> requests) override;
  [[nodiscard]] Read<std::vector<MappedFile>> mapped_files() const override { return modules_.programs(); }
  [[nodiscard]] File open(const MappedFile& file) const override { return modules_.open(file.start); }
  [[nodiscard]] File open_path(const std::string& path) const override;
  [[nodiscard]] bool was_replaced() const override { return false; }
  std::optional<Pid> thread_id(Pid own_id, Address handle) override;
  bool is_running(Pid tid) override;
  KernelWait kernel_wait(Pid tid) override;
  [[nodiscard]] std::optional<FatalSignal> fatal_signal() const override;
  [[nodiscard]] std::vector<std::string> warnings() const override;
  void while_paused(const ChooseThreads& choose, const PausedAction& action) override { action(choose()); }
  NativeView* native_view() override;
  [[nodiscard]] std::string explain_denial() const override { return "the core file cannot be read."; }

 private:
  // Null if the core has no such thread.
  [[nodiscard]] const CoreThread* thread(Pid tid) const;

  bool fill(Address address, std::span<std::byte> into);

  DumpedMemory memory_;
  Notes notes_;  // Without its mappings, which have moved to `modules_`.
  std::vector<std::string> warnings_;
  std::string sysroot_;
  FileAccess files_;
  mutable Modules modules_;  // It remembers which files it has tried.
  IntegerMap<const CoreThread*> by_id_;
  std::map<Address, Pid> by_thread_pointer_;
  std::optional<CoreNativeView> native_view_;
};

}  // namespace pystack::corefile
