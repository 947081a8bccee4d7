#include "arch/interrupted_call.h"

#include <algorithm>

namespace pystack {
namespace {

constexpr std::int64_t kEintr = -4;

// Replaces an argument that the call's result has overwritten. It is not a valid descriptor.
constexpr std::uint64_t kLost = ~std::uint64_t{0};

// An interrupted write that had already written something returns that count instead of EINTR.
bool is_partial(std::uint64_t result, std::uint64_t size) { return result > 0 && result < size; }

struct Neighbours {
  bool is_after_call, is_at_call;
};

Read<Neighbours> aarch64_calls_around(Address pc, const MemoryReader& read) {
  constexpr std::uint32_t kSystemCall = 0xD4000001;  // svc #0
  std::array<std::uint32_t, 2> code{};
  if (!read(pc - sizeof kSystemCall, std::as_writable_bytes(std::span(code)))) return fail(Fault::Unmapped);
  return Neighbours{code[0] == kSystemCall, code[1] == kSystemCall};
}

}  // namespace

// The result in rax shows whether the call was interrupted. With any other result the call had completed, like the
// tgkill by which `abort` sends its signal.
Read<std::optional<SystemCall>> interrupted_linux_call(const x86_64::LinuxRegisters& words,
                                                       const MemoryReader& /*read*/) {
  enum : std::uint8_t { R10 = 7, R9 = 8, R8 = 9, Rax = 10, Rdx = 12, Rsi = 13, Rdi = 14, OrigRax = 15 };
  constexpr std::int64_t kWrite = 1;
  constexpr std::int64_t kSend = 44;
  // EINTR, ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK.
  constexpr std::array<std::int64_t, 5> kInterrupted{kEintr, -512, -513, -514, -516};
  const SystemCall call{static_cast<std::int64_t>(words[OrigRax]),
                        {words[Rdi], words[Rsi], words[Rdx], words[R10], words[R8], words[R9]}};
  const bool is_woken =
      std::count(kInterrupted.begin(), kInterrupted.end(), static_cast<std::int64_t>(words[Rax])) != 0 ||
      ((call.number == kWrite || call.number == kSend) && is_partial(words[Rax], words[Rdx]));
  return call.number >= 0 && is_woken ? std::optional(call) : std::nullopt;
}

// aarch64 does not save whether the thread was in a call. If the kernel will restart the call, pc is back at the `svc`
// and all arguments are intact. Otherwise pc is after the `svc`, and the result has overwritten the first argument in
// x0.
Read<std::optional<SystemCall>> interrupted_linux_call(const aarch64::LinuxRegisters& words, const MemoryReader& read) {
  constexpr std::size_t kNumber = 8;
  constexpr std::int64_t kWrite = 64;
  constexpr std::int64_t kSend = 206;
  TRY_SET(const Neighbours code, aarch64_calls_around(words[aarch64::kProgramCounter], read));
  SystemCall call{static_cast<std::int64_t>(words[kNumber]), {}};
  std::copy_n(words.begin(), call.arguments.size(), call.arguments.begin());
  if (code.is_at_call) return call;
  call.arguments[0] = kLost;
  const bool is_woken = static_cast<std::int64_t>(words[0]) == kEintr ||
                        ((call.number == kWrite || call.number == kSend) && is_partial(words[0], words[2]));
  return code.is_after_call && is_woken ? std::optional(call) : std::nullopt;
}

bool may_hide_linux_call(Address pc, const MemoryReader& read) {
  if (cpu::kName != aarch64::kName) return false;
  const Read<Neighbours> code = aarch64_calls_around(pc, read);
  return code && (code->is_at_call || code->is_after_call);
}

}  // namespace pystack
