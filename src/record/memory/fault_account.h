#pragma once

#include <memory>
#include <vector>

#include "record/memory/fault_stacks.h"
#include "record/memory/memory_account.h"
#include "record/memory/page_ledger.h"
#include "target/budget.h"

namespace pystack {

// Charges each new page that is still resident to the stack of its first fault.
//
// Every fault has an address, and only some have a stack. Faults that one instruction makes on neighbouring pages in
// quick succession are a burst, such as one `memset`, and share a stack. The pages of bursts without one are shared out
// among the like bursts that have one and were kept too.
class FaultAccount final : public MemoryAccount {
 public:
  // The kernel must be reporting the faults already. The other arguments are those of `FaultStacks`.
  FaultAccount(const PythonProcess& process, std::unique_ptr<PageMap> map, const Clock& clock, Profile& profile,
               native::Catalog& catalog, NativeFrames* native_frames);

  void add_fault(const PageFault& fault) override;
  void add_tick(const Tick& tick, std::span<const Sample> samples) override;
  void charge(Charges& charges) override;

 private:
  using BurstId = PageLedger::Toucher;

  struct Burst {
    Address pc = 0;
    std::uint32_t pages = 0;
    std::uint32_t period = 0;  // As in `PageFault`. 0 if it has no sample.
    Instant start;
    std::unique_ptr<FaultStacks::Clues> clues = {};  // Until `found` is final.
    FaultStacks::Found found = {};
  };

  struct OpenBurst {
    BurstId id = PageLedger::kNobody;
    Address last_page = 0;
    Instant last_time;
  };

  // A sample that waits for the next tick.
  struct Pending {
    BurstId burst;
    Pid tid;
    cpu::Registers registers;
    std::vector<std::byte> stack;
  };

  BurstId open_burst(const PageFault& fault);
  void read_pending();
  void scan();
  void drop_freed_bursts();

  const PythonProcess& process_;
  const Clock& clock_;
  std::unique_ptr<PageMap> map_;
  PageLedger ledger_{*map_};
  FaultStacks stacks_;

  std::vector<Burst> bursts_;  // Indexed by BurstId.
  std::vector<BurstId> free_ids_;
  IntegerMap<OpenBurst> open_;  // By the thread's id.
  std::vector<Pending> pending_;

  std::optional<std::uint64_t> first_size_;  // Of the anonymous memory.
  std::uint64_t size_ = 0;
  std::uint64_t size_at_scan_ = 0;
  bool has_new_faults_ = false;
  bool was_tearing_down_ = false;
  Budget scans_{20, std::chrono::milliseconds(100), std::chrono::seconds(30)};
};

}  // namespace pystack
