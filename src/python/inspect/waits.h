#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "arch/kernel_wait.h"
#include "libraries/waiting_functions.h"
#include "python/inspect/await_chain.h"

namespace pystack::python {

// Stands in for the address of an object: the main thread waits for it in `threading._shutdown`, and each thread that
// is no daemon holds it.
constexpr Address kExitOfProcess = 1;

struct Wait {
  WaitKind kind = WaitKind::Other;
  std::string_view what;  // Completes "waits for ".
  Address object = 0;
  std::uint64_t owner = 0;  // The `ident` of the thread, or the id of the greenlet, that owns the object.
  std::optional<int> descriptor = {};
  Pid child = 0;          // In the target's pid namespace.
  bool is_timed = false;  // Only for a greenlet. A thread's time-out is in its `KernelWait`.
};

struct Holdings {
  // The locks and semaphores of its `with` statements, and the futures whose jobs it runs.
  std::vector<Address> objects;
  bool has_deadline = false;  // It is inside a time-out of asyncio, anyio or gevent that has not expired.
};

// Tells from a stack, outermost frame first, what it waits for and what it holds.
class Waits {
 public:
  Waits(const Variables& variables, AwaitChains& chains)
      : variables_(variables), objects_(variables.objects()), chains_(chains) {}

  // Nothing if neither a lock nor one of the `waiting_functions` explains the wait. `kernel` is known only for threads.
  std::optional<Wait> wait_of(std::span<const LiveFrame> frames, const KernelWait& kernel);

  // The `owner` of a wait for a lock as it is now, where the lock's object shows that.
  [[nodiscard]] std::uint64_t owner_of(const Wait& wait) const;

  Holdings holdings_of(std::span<const LiveFrame> frames);

 private:
  // What `waiting_functions` says about one code object.
  struct CodeInfo {
    CodeCache::Pointer code;
    bool implements_waits = false;
    std::vector<const WaitingFunction*> rules;
  };

  const CodeInfo& info_of(const LiveFrame& frame);
  const WaitingFunction* rule_for(const LiveFrame& frame);
  [[nodiscard]] Wait apply(const WaitingFunction& rule, const LiveFrame& frame) const;
  [[nodiscard]] std::optional<Wait> wait_on_builtin(Address object) const;
  [[nodiscard]] std::optional<Wait> wait_in_c(const LiveFrame& innermost, const KernelWait& kernel) const;
  [[nodiscard]] std::optional<bool> is_live_deadline(Address manager) const;
  [[nodiscard]] Address lock_in(Address manager) const;

  const Variables& variables_;
  const Objects& objects_;
  AwaitChains& chains_;
  IntegerMap<CodeInfo> code_infos_;  // By the code's address.
};

}  // namespace pystack::python
