#include "python/inspect/wait_states.h"

#include <algorithm>

#include "libraries/idle_functions.h"

namespace pystack::python {
namespace {

bool is_idle(std::span<const LiveFrame> frames) {
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const Function& function = frame->code->function;
    if (waits_for_work_in(function.file, function.bare_name())) return true;
    if (!serves_idle_functions(function.file)) break;
  }
  return false;
}

State state_of(WaitKind kind) {
  switch (kind) {
    case WaitKind::Gil: return State::Gil;
    case WaitKind::Lock:
    case WaitKind::Semaphore: return State::Lock;
    case WaitKind::Io: return State::Io;
    case WaitKind::Sleep: return State::Sleep;
    case WaitKind::Other: return State::RunQueue;  // A task that waits for its turn on the loop.
    default: return State::Wait;
  }
}

State state_of(const KernelWait& kernel) {
  using Kind = KernelWait::Kind;
  if (kernel.call == "accept") return State::Idle;
  if (kernel.call == "flock" || kernel.call == "fcntl") return State::Lock;
  if (kernel.kind == Kind::Sleep) return State::Sleep;
  // A futex that Python's objects do not explain is a lock or a condition of native code. Another thread ends either.
  if (kernel.kind == Kind::Futex || kernel.kind == Kind::Child || kernel.call.starts_with("sig")) return State::Wait;
  return kernel.kind == Kind::Io || kernel.uninterruptible ? State::Io : State::Unknown;
}

}  // namespace

bool waits_for_gil(const KernelWait& kernel, const Interpreter& interpreter) {
  return kernel.kind == KernelWait::Kind::Futex &&
         kernel.address - interpreter.gil() < interpreter.objects().layout().gil.size;
}

State state_of_wait(std::span<const LiveFrame> frames, const std::optional<Wait>& wait, const KernelWait& kernel) {
  // A feeder whose pipe is full has work.
  const bool writes = kernel.call.starts_with("write") || kernel.call.starts_with("send");
  if (!writes && is_idle(frames)) return State::Idle;
  return wait ? state_of(wait->kind) : state_of(kernel);
}

bool is_in_signal_handler(const Variables& variables, std::span<const LiveFrame> frames) {
  constexpr std::uint64_t kLastSignal = 64;
  const Objects& objects = variables.objects();
  const auto are_arguments = [&](const Objects::Attribute& first, const Objects::Attribute& second) {
    return objects.has_type(second.value, "frame") && objects.natural(first.value).value_or(0) - 1 < kLastSignal;
  };
  return std::ranges::any_of(frames, [&](const LiveFrame& frame) {
    const std::vector<Objects::Attribute> all = variables.all(frame);
    return std::ranges::adjacent_find(all, are_arguments) != all.end();
  });
}

}  // namespace pystack::python
