#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "libraries/waiting_functions.h"
#include "python/inspect/await_chain.h"
#include "target/kernel_wait.h"

namespace pystack::python {

// In place of an object: the main thread waits for this at exit, and each thread that is no daemon holds it.
constexpr Address kExitOfProcess = 1;

struct Wait {
  WaitKind kind = WaitKind::Other;
  std::string_view what;  // Goes on from "waits for ".
  Address object = 0;
  std::uint64_t owner = 0;  // The `ident` of the thread, or the id of the greenlet, that the object names.
  std::optional<int> descriptor = {};
  Pid child = 0;          // As the target knows it.
  bool is_timed = false;  // Of a greenlet. The kernel tells that of a thread.
};

struct Holdings {
  std::vector<Address> objects;  // Locks and semaphores that it is in a `with` on, and futures that it works for.
  bool has_deadline = false;     // It is in a time-out of asyncio, anyio or gevent that has not fired.
};

// Tells from a stack, outermost frame first, what it waits for and what it holds.
class Waits {
 public:
  Waits(const Variables& variables, AwaitChains& chains)
      : variables_(variables), objects_(variables.objects()), chains_(chains) {}

  // Nothing if no lock, and no function of a library that we know, explains it. `kernel` is Unknown but for threads.
  std::optional<Wait> wait_of(std::span<const LiveFrame> frames, const KernelWait& kernel);

  Holdings holdings_of(std::span<const LiveFrame> frames);

 private:
  // The rules for one code.
  struct Known {
    CodeCache::Pointer code;
    bool implements_waits = false;
    std::vector<const WaitingFunction*> rules;
  };

  const Known& known(const LiveFrame& frame);
  const WaitingFunction* rule_for(const LiveFrame& frame);
  [[nodiscard]] Wait apply(const WaitingFunction& rule, const LiveFrame& frame) const;
  [[nodiscard]] std::optional<Wait> wait_on_builtin(Address object) const;
  [[nodiscard]] std::optional<Wait> wait_in_c(const LiveFrame& innermost, const KernelWait& kernel) const;
  [[nodiscard]] std::optional<bool> is_live_deadline(Address manager) const;
  [[nodiscard]] Address lock_in(Address manager) const;

  const Variables& variables_;
  const Objects& objects_;
  AwaitChains& chains_;
  IntegerMap<Known> known_;  // By the code's address.
};

}  // namespace pystack::python
