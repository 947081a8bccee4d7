#include "python/inspect/waits.h"

#include <algorithm>

#include "base/source_path.h"

namespace pystack::python {
namespace {

using Kind = WaitKind;

constexpr std::size_t kMaxManagers = 4096;

bool is_function(const Function& function, std::string_view file, std::string_view name) {
  return function.bare_name() == name && is_file(function.file, file);
}

}  // namespace

const Waits::CodeInfo& Waits::info_of(const LiveFrame& frame) {
  CodeInfo& entry = code_infos_[frame.code->address];
  if (entry.code == frame.code) return entry;
  const Function& function = frame.code->function;
  entry = {frame.code, implements_waits(function.file), {}};
  for (const WaitingFunction& rule : waiting_functions()) {
    if (is_function(function, rule.file, rule.name)) entry.rules.push_back(&rule);
  }
  return entry;
}

const WaitingFunction* Waits::rule_for(const LiveFrame& frame) {
  const std::vector<const WaitingFunction*>& rules = info_of(frame).rules;
  const Address self = rules.empty() ? 0 : variables_.find(frame, "self");
  const auto rule = std::find_if(rules.begin(), rules.end(), [&](const WaitingFunction* next) {
    return next->type.empty() || objects_.is_instance(self, next->type);
  });
  return rule == rules.end() ? nullptr : *rule;
}

Wait Waits::apply(const WaitingFunction& rule, const LiveFrame& frame) const {
  Wait wait{rule.kind, rule.what, rule.type.empty() ? 0 : variables_.find(frame, "self")};
  if (rule.kind == Kind::Join && rule.type.empty()) wait.object = kExitOfProcess;
  if (const Address timeout = rule.kind == Kind::Lock ? variables_.find(frame, "timeout") : 0) {
    wait.is_timed = objects_.has_type(timeout, "float") || objects_.natural(timeout).has_value();
  }
  if (rule.number.empty()) return wait;
  const Address source = variables_.find(frame, rule.number);
  const Read<std::uint64_t> number = objects_.natural(source);
  if (rule.kind == Kind::Child) {
    wait.child = static_cast<Pid>(number.value_or(0));
  } else if (rule.kind != Kind::Io) {
    wait.owner = number.value_or(0);
  } else if (number || objects_.is_instance(source, "_socket.socket")) {
    wait.descriptor = static_cast<int>(number ? *number : objects_.first_member(source));
  }
  return wait;
}

std::optional<Wait> Waits::wait_on_builtin(Address object) const {
  const Layout& layout = objects_.layout();
  if (objects_.is_instance(object, "_thread.lock")) return Wait{Kind::Lock, "a lock", object};
  if (objects_.is_instance(object, "_thread.RLock")) {
    const Address owner = object + layout.object_header_size() + layout.lock.owner;
    return Wait{Kind::Lock, "a lock", object, layout.as_long(objects_.word(owner))};
  }
  if (objects_.is_instance(object, "_queue.SimpleQueue")) return Wait{Kind::Queue, "an item from a queue", object};
  if (objects_.is_instance(object, "_multiprocessing.SemLock")) {
    return Wait{Kind::Semaphore, "a lock or semaphore that processes share", object};
  }
  return std::nullopt;
}

std::optional<Wait> Waits::wait_in_c(const LiveFrame& innermost, const KernelWait& kernel) const {
  if (kernel.kind == KernelWait::Kind::Unknown) {
    const Address manager = variables_.manager_being_entered(innermost);
    const bool is_gevent = objects_.is_instance(manager, "gevent._gevent_c_semaphore.Semaphore");
    return is_gevent ? Wait{Kind::Semaphore, "a semaphore", manager} : wait_on_builtin(manager);
  }
  if (kernel.kind != KernelWait::Kind::Futex) return std::nullopt;

  // The first field of a lock object is either a `PyThread_type_lock`, which points to the semaphore on which waiters
  // sleep, or a `PyMutex`. A thread that waits for a `PyMutex` sleeps on the semaphore in its `wait_entry` of the
  // parking lot, where the address of the mutex comes just before it.
  for (const Address operand : variables_.possible_operands(innermost)) {
    if (objects_.first_member(operand) != kernel.address) continue;
    if (const std::optional<Wait> wait = wait_on_builtin(operand)) return wait;
  }
  const Address parked_on = objects_.word(kernel.address - kWord);
  return objects_.layout().lock.may_park ? wait_on_builtin(parked_on - objects_.layout().object_header_size())
                                         : std::nullopt;
}

Address Waits::lock_in(Address manager) const {
  // A condition stands for its lock. anyio wraps in an adapter each lock that is created outside an event loop.
  for (const auto& [type, member] : {std::pair("Condition", "_lock"), std::pair("LockAdapter", "_internal_lock"),
                                     std::pair("SemaphoreAdapter", "_internal_semaphore"),
                                     std::pair("CapacityLimiterAdapter", "_internal_limiter")}) {
    if (const Address inner = objects_.is_instance(manager, type) ? objects_.follow(manager, member) : 0)
      manager = inner;
  }
  return manager;
}

// Whether the context manager is a time-out that can still expire. Nothing if it is no time-out at all.
std::optional<bool> Waits::is_live_deadline(Address manager) const {
  const auto is_set = [&](std::string_view name) {
    const Address value = objects_.follow(manager, name);
    return value != 0 && !objects_.has_type(value, "NoneType");
  };
  if (objects_.has_type(manager, "CancelScope")) return is_set("_timeout_handle");
  if (!objects_.is_instance(manager, "Timeout")) return std::nullopt;
  return is_set("seconds") ||
         (is_set("_when") && objects_.string(objects_.follow(manager, "_state._value_")) == "active");
}

// Libraries build one kind of wait out of another, such as a queue out of a condition out of a lock. The outermost is
// reported, since that is the one that the program called.
std::optional<Wait> Waits::wait_of(std::span<const LiveFrame> frames, const KernelWait& kernel) {
  if (frames.empty()) return std::nullopt;
  std::optional<Wait> wait = wait_in_c(frames.back(), kernel);
  for (auto frame = frames.rbegin(); frame != frames.rend() && info_of(*frame).implements_waits; ++frame) {
    const WaitingFunction* rule = rule_for(*frame);
    const bool is_on_lock = wait && wait->kind == Kind::Lock;
    // A wait for a lock in a frame that is no waiting function is contention for that lock, and is reported as such.
    if (rule == nullptr && is_on_lock) break;
    if (rule == nullptr || (wait && rule->kind == Kind::Future && wait->kind == Kind::Semaphore)) continue;
    const Wait outer = apply(*rule, *frame);
    if (is_on_lock && outer.kind == Kind::Condition && lock_in(outer.object) == wait->object) break;
    if (!wait || outer.object != kExitOfProcess || wait->kind != Kind::Join) wait = outer;
  }
  return wait;
}

std::uint64_t Waits::owner_of(const Wait& wait) const {
  const std::optional<Wait> now = wait_on_builtin(wait.object);
  return now ? now->owner : wait.owner;
}

Holdings Waits::holdings_of(std::span<const LiveFrame> frames) {
  Holdings holdings;
  std::vector<Address> managers;
  std::vector<Address> released;
  for (const LiveFrame& frame : frames) {
    variables_.add_managers(frame, managers);
    const Function& function = frame.code->function;
    if (is_function(function, "futures/thread.py", "run"))
      holdings.objects.push_back(variables_.find(frame, "self.future"));
    if (is_function(function, "threading.py", "_bootstrap_inner") &&
        objects_.natural(variables_.find(frame, "self._daemonic")) == 0U) {
      holdings.objects.push_back(kExitOfProcess);
    }
    // `Condition.wait` releases the lock, though the caller is still inside its `with`.
    if (const WaitingFunction* rule = rule_for(frame); rule != nullptr && rule->kind == Kind::Condition) {
      released.push_back(lock_in(variables_.find(frame, "self")));
    }
  }
  for (std::size_t index = 0; index < std::min(managers.size(), kMaxManagers); ++index) {
    const Address manager = managers[index];
    if (objects_.is_instance(manager, "_GeneratorContextManagerBase")) {
      // The generator of a `@contextmanager` is suspended at its yield, perhaps inside `with` statements of its own.
      const Read<LiveFrame> frame = read_suspended_frame(variables_, chains_.frame_of(objects_.follow(manager, "gen")));
      if (frame) variables_.add_managers(*frame, managers);
    } else if (const std::optional<bool> is_live = is_live_deadline(manager)) {
      holdings.has_deadline |= *is_live;
    } else if (const Address lock = lock_in(manager); std::count(released.begin(), released.end(), lock) == 0) {
      holdings.objects.push_back(lock);
    }
  }
  std::sort(holdings.objects.begin(), holdings.objects.end());
  holdings.objects.erase(std::unique(holdings.objects.begin(), holdings.objects.end()), holdings.objects.end());
  return holdings;
}

}  // namespace pystack::python
