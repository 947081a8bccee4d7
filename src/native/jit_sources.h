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

// The records that give one address its name and its unwind table. They may differ, and either may be null.
struct JitInfo {
  JitPointer name;
  JitPointer table;

  bool operator==(const JitInfo&) const = default;
};

// All the places where one process's JITs publish their code. None is read until a stack contains JIT code.
class JitSources {
 public:
  enum class Need : std::uint8_t {
    None,    // All JIT code on the stack has a name and a table.
    Known,   // Some lacks them, and we have searched for that code before.
    Urgent,  // Some lacks them, and we see that code for the first time.
    Stale,   // Some JIT code on the stack has been replaced.
  };

  // Creates the sources for this system. The subfolder for its executable format defines this.
  static std::unique_ptr<JitSources> of(PageCache& memory, Pid own_pid);

  JitSources() = default;
  JitSources(const JitSources&) = delete;
  JitSources& operator=(const JitSources&) = delete;
  virtual ~JitSources() = default;

  // Called after each refresh of the `CodeMap`.
  virtual void set_mappings(std::span<const Mapping> mappings, std::vector<std::shared_ptr<Module>> modules) = 0;

  // Reads new records. Sources that have no cheap test for changes are reread more often the more urgent `need` is.
  virtual void update(Need need) = 0;

  // Reads the rest of the open files. This works after the process has ended.
  virtual void read_files() = 0;

  // Discards what was cached about a function whose fingerprint no longer matches.
  virtual void invalidate(const JitFunction& function) = 0;

  // Changes whenever `find` may give another answer.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  [[nodiscard]] virtual JitInfo find(Address address) const = 0;

 protected:
  std::uint64_t version_ = 1;
};

}  // namespace pystack::native
