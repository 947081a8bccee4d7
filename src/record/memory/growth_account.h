#pragma once

#include <vector>

#include "record/memory/memory_account.h"
#include "snapshot/python_process.h"

namespace pystack {

// For where we get no page faults. A rise of the resident memory between two ticks goes to the thread that runs Python
// at the second. A fall takes back the latest rises, since most memory that is freed at all is freed soon.
class GrowthAccount final : public MemoryAccount {
 public:
  explicit GrowthAccount(const PythonProcess& process);

  void add_tick(const Tick& tick, std::span<const Sample> samples) override;
  void charge(Charges& charges) override;

 private:
  struct Rise {
    SampleKey key;
    std::uint64_t bytes = 0;
  };

  const PythonProcess& process_;
  std::optional<ResidentSize> last_;
  std::vector<Rise> rises_;  // Oldest first. Each has at least a page, which bounds their number.
};

}  // namespace pystack
