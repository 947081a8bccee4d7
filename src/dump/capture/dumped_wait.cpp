#include "dump/capture/dumped_wait.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxDescriptorsNamed = 3;

std::string in_call(std::string_view call, std::span<const int> descriptors, Target& target) {
  const auto describe = [&](std::size_t index) { return target.describe_descriptor(descriptors[index]); };
  return fmt::format("in {}{}{}", call, descriptors.empty() ? "" : " on ",
                     abridged_list(descriptors.size(), kMaxDescriptorsNamed, describe));
}

DumpedWait from_stack(const python::Wait& wait, Target& target, Secrets secrets) {
  DumpedWait dumped{wait.kind, {}, wait.object, wait.owner};
  switch (wait.kind) {
    case WaitKind::Sleep: dumped.what = "in a sleep"; break;
    case WaitKind::Task: dumped.what = "for a task"; break;
    case WaitKind::Child: dumped.what = "for " + target.describe_child(wait.child, secrets); break;
    case WaitKind::Io:
      dumped.what =
          in_call(wait.what, {wait.descriptor ? &*wait.descriptor : nullptr, wait.descriptor ? 1U : 0U}, target);
      break;
    default: dumped.what.append("for ").append(wait.what);
  }
  return dumped;
}

DumpedWait from_kernel(const KernelWait& kernel, Target& target, Secrets secrets) {
  using Kind = KernelWait::Kind;
  switch (kernel.kind) {
    case Kind::Sleep: return {WaitKind::Sleep, "in a sleep"};
    case Kind::Child: return {WaitKind::Child, "for " + target.describe_child(kernel.child, secrets)};
    case Kind::Io: return {WaitKind::Io, in_call(kernel.call, kernel.descriptors, target)};
    case Kind::Futex: return {WaitKind::Other, kUnknownFutex};
    case Kind::Other:
      return {WaitKind::Other, kernel.call.empty() ? "in the kernel" : fmt::format("in {}", kernel.call)};
    case Kind::Unknown:
    case Kind::None: break;
  }
  return {WaitKind::Other, "for something that the system does not name"};
}

}  // namespace

DumpedWait describe_wait(const std::optional<python::Wait>& wait, const KernelWait& kernel, Target& target,
                         Secrets secrets) {
  DumpedWait dumped = wait ? from_stack(*wait, target, secrets) : from_kernel(kernel, target, secrets);
  // The GIL's futex wait has a timeout, but only so that the thread can request the GIL again. It does not end the
  // wait.
  dumped.is_timed = kernel.timed && dumped.kind != WaitKind::Gil && dumped.kind != WaitKind::Other &&
                    kernel.kind != KernelWait::Kind::Sleep;
  dumped.is_polling =
      dumped.kind == WaitKind::Io && (kernel.call == "epoll_wait" || kernel.call == "poll" || kernel.call == "select");
  dumped.is_uninterruptible = kernel.uninterruptible;
  dumped.kernel = kernel;
  dumped.child = wait ? wait->child : 0;
  if (wait && wait->descriptor && kernel.kind == KernelWait::Kind::Unknown)
    dumped.kernel = {.kind = KernelWait::Kind::Io, .timed = true, .descriptors = {*wait->descriptor}};
  if (wait && wait->kind == WaitKind::Child && kernel.kind == KernelWait::Kind::Unknown)
    dumped.kernel = {.kind = KernelWait::Kind::Child, .timed = true, .child = wait->child};
  return dumped;
}

std::optional<Pid> owner_of_mutex(const KernelWait& kernel, Target& target) {
  // The start of glibc's `__pthread_mutex_s`. The two flags in its kind are those of lock elision.
  struct {
    std::int32_t lock, count, owner, users;
    std::uint32_t kind;
  } mutex{};
  constexpr std::uint32_t kPlainKinds = 3 | 256 | 512;
  constexpr std::int32_t kMostUsers = 1 << 17;
  constexpr std::int32_t kMostIds = 1 << 22;
  if (!kernel.may_be_mutex || !kernel.is_private ||
      !target.read_into(kernel.address, std::as_writable_bytes(std::span(&mutex, 1))))
    return std::nullopt;
  if (mutex.lock != 2 || mutex.count < 0 || mutex.owner <= 0 || mutex.owner > kMostIds || mutex.users <= 0 ||
      mutex.users > kMostUsers || (mutex.kind & ~kPlainKinds) != 0)
    return std::nullopt;
  return target.thread_id(mutex.owner, 0).value_or(0);
}

void apply_stop_reason(std::optional<DumpedWait>& wait, const KernelWait& kernel, StopReason stop_reason) {
  if (!wait || stop_reason == StopReason::None) return;
  wait->is_uninterruptible = false;  // The cgroup v1 freezer shows as state D.
  if (wait->kind != WaitKind::Other || !kernel.call.empty()) return;
  wait->what = stop_reason == StopReason::Signal   ? "for SIGCONT"
               : stop_reason == StopReason::Tracer ? "for its debugger"
                                                   : "to be thawed";
}

}  // namespace pystack
