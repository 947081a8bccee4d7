#pragma once

#include <memory>
#include <span>
#include <vector>

#include "native/jit_index.h"
#include "native/module.h"
#include "target/budget.h"

namespace pystack::native {

// For rereading the memory map or a JIT's records. A target that keeps generating code can make that necessary at
// every tick, so it is limited to 5% of our time.
inline constexpr Budget kRescanBudget{20, Duration(0), std::chrono::milliseconds(250), std::chrono::milliseconds(50)};

// What is known of one address. Each may be null.
struct Announcement {
  JitPointer name;
  JitPointer table;

  bool operator==(const Announcement&) const = default;
};

// All the ways in which the JITs of one process announce their code. None is looked at before a stack holds such code.
class JitSources {
 public:
  enum class Need : std::uint8_t {
    None,    // The code on the stack is announced.
    Known,   // Some is not, and was not before.
    Urgent,  // Some is not, and is new to us.
    Stale,   // Some has been replaced.
  };

  // Those that the system has. The folder of its format defines this.
  static std::unique_ptr<JitSources> of(PageCache& memory, Pid own_pid);

  JitSources() = default;
  JitSources(const JitSources&) = delete;
  JitSources& operator=(const JitSources&) = delete;
  virtual ~JitSources() = default;

  // After each refresh of the map.
  virtual void set_mappings(std::span<const Mapping> mappings, std::vector<std::shared_ptr<Module>> modules) = 0;

  // Reads what is new. Sources that cannot tell cheaply whether there is any are read as often as `need` justifies.
  virtual void update(Need need) = 0;

  // Reads the rest of the files that are open. It needs no process.
  virtual void read_files() = 0;

  // For an announcement whose fingerprint has failed.
  virtual void distrust(const JitFunction& function) = 0;

  // Changes whenever `find` may give another answer.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  [[nodiscard]] virtual Announcement find(Address address) const = 0;

 protected:
  std::uint64_t version_ = 1;
};

}  // namespace pystack::native
