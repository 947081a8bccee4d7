#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "target/target.h"

namespace pystack::fuzz {

// The pages that have been read of a real process that stands still.
class Original {
 public:
  using Page = std::array<std::byte, kPage>;

  explicit Original(std::unique_ptr<Target> process) : process_(std::move(process)) {}

  [[nodiscard]] Target& process() const { return *process_; }

  const KernelWait& kernel_wait(Pid tid) {
    if (!waits_.contains(tid)) waits_[tid] = process_->kernel_wait(tid);
    return waits_[tid];
  }

  // Null if it is not mapped.
  const Page* page(Address start);

  // Only what is read between these two calls will be damaged.
  void begin_learning() { is_learning_ = true; }
  void end_learning();
  void note_read(Address address, std::size_t size);

  // The addresses of the words that are worth damaging, in rising order.
  [[nodiscard]] const std::vector<Address>& words() const { return words_; }

  std::uint64_t word(Address address) {
    return load<std::uint64_t>(&(*page(address / kPage * kPage))[address % kPage]);
  }

 private:
  std::unique_ptr<Target> process_;
  std::map<Address, std::unique_ptr<Page>> pages_;
  std::map<Pid, KernelWait> waits_;
  std::vector<Address> words_;
  bool is_learning_ = false;
};

// That process with some words changed, each from some read on. The real one is never written to.
class DamagedProcess final : public Target {
 public:
  DamagedProcess(Original& original, std::span<const std::byte> changes);

  // The next read of that word alone gives zero.
  void misread_once(Address word) { misread_ = word; }

  Read<void> read(std::span<ReadRequest> requests) override;

  [[nodiscard]] Pid pid() const override { return original_.process().pid(); }
  [[nodiscard]] std::vector<std::string> arguments() const override { return {"damaged"}; }
  [[nodiscard]] Read<std::vector<MappedFile>> mapped_files() const override { return std::vector<MappedFile>(); }
  [[nodiscard]] File open(const MappedFile& /*file*/) const override { return nullptr; }
  [[nodiscard]] bool was_replaced() const override { return false; }
  std::optional<Pid> thread_id(Pid own_id, Address handle) override {
    return original_.process().thread_id(own_id, handle);
  }
  bool is_running(Pid /*tid*/) override { return false; }
  KernelWait kernel_wait(Pid tid) override { return original_.kernel_wait(tid); }
  void while_paused(const ChooseThreads& choose, const PausedAction& action) override { action(choose()); }
  [[nodiscard]] std::string explain_denial() const override { return "denied"; }

 private:
  struct Change {
    std::uint64_t value;
    std::size_t first_read;
  };

  bool copy(const ReadRequest& request);

  Original& original_;
  std::map<Address, Change> changes_;
  Address misread_ = 0;
  std::size_t reads_ = 0;
};

}  // namespace pystack::fuzz
