#include "arch/linux_calls.h"

#include <algorithm>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "arch/cpu.h"

namespace pystack {
namespace {

using Kind = KernelWait::Kind;

// Which of a call's arguments say what it waits for.
enum class Subject : std::uint8_t { Nothing, Descriptor, PollList, SelectSets, Futex, Child, ChildByType };

// What a ptrace stop does to the call. To the kernel, such a stop is much like a signal.
enum class OnStop : std::uint8_t {
  MayFail,  // With EINTR, or by returning early. This is also what we assume where we have not checked.
  Restarts,
  CutsWrite,        // It returns the count written so far. Its third argument is the length.
  CutsVectorWrite,  // The same, but the length is in an array of `iovec`.
};

struct KnownCall {
  std::int64_t number;
  std::string_view name;
  Kind kind;
  Subject subject = Subject::Nothing;
  OnStop on_stop = OnStop::MayFail;
};

constexpr std::int64_t kAbsent = std::numeric_limits<std::int64_t>::min();

constexpr std::int64_t by_cpu(std::int64_t on_x86_64, std::int64_t on_aarch64) {
  return cpu::kName == aarch64::kName ? on_aarch64 : on_x86_64;
}

constexpr std::int64_t kPoll = by_cpu(7, kAbsent);
constexpr std::int64_t kFutex = by_cpu(202, 98);
constexpr std::int64_t kEpollWait2 = 441;
constexpr std::int64_t kRestart = by_cpu(219, 128);
constexpr std::int64_t kClockSleep = by_cpu(230, 115);

constexpr std::array kCalls{
    KnownCall{by_cpu(0, 63), "read", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(1, 64), "write", Kind::Io, Subject::Descriptor, OnStop::CutsWrite},
    KnownCall{by_cpu(2, kAbsent), "open", Kind::Io},
    KnownCall{by_cpu(4, kAbsent), "stat", Kind::Io},
    KnownCall{kPoll, "poll", Kind::Io, Subject::PollList, OnStop::Restarts},
    KnownCall{by_cpu(16, 29), "ioctl", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(17, 67), "pread", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(18, 68), "pwrite", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(19, 65), "readv", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(20, 66), "writev", Kind::Io, Subject::Descriptor, OnStop::CutsVectorWrite},
    KnownCall{by_cpu(23, kAbsent), "select", Kind::Io, Subject::SelectSets, OnStop::Restarts},
    KnownCall{by_cpu(34, kAbsent), "pause", Kind::Sleep, Subject::Nothing, OnStop::Restarts},
    KnownCall{by_cpu(35, 101), "nanosleep", Kind::Sleep, Subject::Nothing, OnStop::Restarts},
    KnownCall{by_cpu(40, 71), "sendfile", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(42, 203), "connect", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(43, 202), "accept", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(44, 206), "send", Kind::Io, Subject::Descriptor, OnStop::CutsWrite},
    KnownCall{by_cpu(45, 207), "recv", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(46, 211), "sendmsg", Kind::Io, Subject::Descriptor, OnStop::CutsVectorWrite},
    KnownCall{by_cpu(47, 212), "recvmsg", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(56, 220), "clone", Kind::Child},
    KnownCall{by_cpu(58, kAbsent), "vfork", Kind::Child},
    KnownCall{by_cpu(61, 260), "wait4", Kind::Child, Subject::Child, OnStop::Restarts},
    KnownCall{by_cpu(72, 25), "fcntl", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(73, 32), "flock", Kind::Io, Subject::Descriptor, OnStop::Restarts},
    KnownCall{by_cpu(74, 82), "fsync", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(75, 83), "fdatasync", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(128, 137), "sigtimedwait", Kind::Other},
    KnownCall{by_cpu(130, 133), "sigsuspend", Kind::Other, Subject::Nothing, OnStop::Restarts},
    KnownCall{kFutex, "futex", Kind::Futex, Subject::Futex, OnStop::Restarts},
    KnownCall{by_cpu(217, 61), "getdents", Kind::Io, Subject::Descriptor},
    KnownCall{kClockSleep, "clock_nanosleep", Kind::Sleep, Subject::Nothing, OnStop::Restarts},
    KnownCall{by_cpu(232, kAbsent), "epoll_wait", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(247, 95), "waitid", Kind::Child, Subject::ChildByType, OnStop::Restarts},
    KnownCall{by_cpu(257, 56), "open", Kind::Io},
    KnownCall{by_cpu(262, 79), "stat", Kind::Io},
    KnownCall{by_cpu(270, 72), "select", Kind::Io, Subject::SelectSets, OnStop::Restarts},
    KnownCall{by_cpu(271, 73), "poll", Kind::Io, Subject::PollList, OnStop::Restarts},
    KnownCall{by_cpu(281, 22), "epoll_wait", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(288, 242), "accept", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(426, 426), "io_uring_enter", Kind::Io, Subject::Descriptor},
    KnownCall{by_cpu(435, 435), "clone", Kind::Child},
    KnownCall{kEpollWait2, "epoll_wait", Kind::Io, Subject::Descriptor},
};

constexpr KnownCall kUnknownCall{kAbsent, {}, Kind::Other};

const KnownCall& known_call(std::int64_t number) {
  for (const KnownCall& known : kCalls) {
    if (known.number == number && number >= 0) return known;
  }
  return kUnknownCall;
}

constexpr std::uint64_t kMaxDescriptors = 1 << 16;

// After a stop, a timed wait continues as restart_syscall, with its original arguments still in the registers. This
// guesses the original call from them: a clock id, a futex operation, or else poll.
std::int64_t restarted_call(const SystemCall& call) {
  constexpr std::uint64_t kLastClock = 15;
  constexpr std::array<std::uint64_t, 5> kFutexWaits{0x9, 0x80, 0x89, 0x109, 0x189};
  if (call.arguments[0] <= kLastClock) return kClockSleep;
  if (std::find(kFutexWaits.begin(), kFutexWaits.end(), call.arguments[1]) != kFutexWaits.end()) return kFutex;
  return kPoll != kAbsent ? kPoll : kClockSleep;
}

std::vector<int> polled(const MemoryReader& read, Address list, std::uint64_t count) {
  struct Entry {
    std::int32_t descriptor, events;
  };
  std::vector<Entry> entries(std::min(count, kMaxDescriptors));
  std::vector<int> descriptors;
  if (!read(list, std::as_writable_bytes(std::span(entries)))) return descriptors;
  for (const Entry& entry : entries) {
    if (entry.descriptor >= 0) descriptors.push_back(entry.descriptor);
  }
  return descriptors;
}

std::vector<int> selected(const MemoryReader& read, const SystemCall& call) {
  const std::uint64_t count = std::min(call.arguments[0], kMaxDescriptors);
  std::vector<std::byte> bits((count + 7) / 8);
  std::vector<int> descriptors;
  for (const Address set : {call.arguments[1], call.arguments[2]}) {
    if (set == 0 || !read(set, bits)) continue;
    for (std::uint64_t bit = 0; bit < count; ++bit) {
      if (std::to_integer<int>(bits[bit / 8] >> bit % 8) & 1) descriptors.push_back(static_cast<int>(bit));
    }
  }
  return descriptors;
}

// The older calls take milliseconds, which are negative for none. The others take a pointer.
bool has_timeout(const KnownCall& known, const SystemCall& call) {
  const auto is_given = [&](std::size_t index, bool is_pointer) {
    return is_pointer ? call.arguments[index] != 0 : static_cast<std::int32_t>(call.arguments[index]) >= 0;
  };
  switch (known.subject) {
    case Subject::PollList: return is_given(2, known.number != kPoll);
    case Subject::SelectSets: return is_given(4, true);
    case Subject::Futex: return is_given(3, true);
    default: return known.name == "epoll_wait" && is_given(3, known.number == kEpollWait2);
  }
}

}  // namespace

KernelWait wait_in_linux_call(const SystemCall& call, const MemoryReader& read) {
  const KnownCall& known = known_call(call.number == kRestart ? restarted_call(call) : call.number);
  KernelWait wait;
  wait.kind = known.kind;
  wait.call = known.name;
  wait.timed = has_timeout(known, call);

  constexpr std::uint64_t kByPid = 1;
  constexpr std::uint64_t kFutexPrivate = 0x80;
  constexpr std::int32_t kContended = 2;
  const auto& arguments = call.arguments;
  const auto integer = [&](std::size_t index) { return static_cast<std::int32_t>(arguments[index]); };
  switch (known.subject) {
    case Subject::Descriptor:
      if (read && integer(0) >= 0) wait.descriptors = {integer(0)};
      break;
    case Subject::PollList:
      // On aarch64, the C library implements `pause` as a ppoll of no descriptors.
      if (arguments[0] == 0) wait.kind = Kind::Sleep;
      if (read) wait.descriptors = polled(read, arguments[0], arguments[1]);
      if (wait.kind == Kind::Sleep && !wait.timed) wait.call = "pause";
      break;
    case Subject::SelectSets:
      // Before 3.11, `time.sleep` is a select of no descriptors.
      if (integer(0) == 0) wait.kind = Kind::Sleep;
      if (read) wait.descriptors = selected(read, call);
      break;
    case Subject::Futex:
      wait.address = arguments[0];
      wait.is_private = (arguments[1] & kFutexPrivate) != 0;
      wait.may_be_mutex = (arguments[1] & ~kFutexPrivate) == 0 && integer(2) == kContended;
      break;
    case Subject::Child: wait.child = std::max(integer(0), 0); break;
    case Subject::ChildByType: wait.child = arguments[0] == kByPid ? integer(1) : 0; break;
    case Subject::Nothing: break;
  }
  return wait;
}

std::string name_of_linux_signal(int number) {
  constexpr std::array kNames{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                              "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                              "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                              "XFSZ", "VTALRM", "PROF", "WINCH", "IO",   "PWR",  "SYS"};
  const auto index = static_cast<std::size_t>(number) - 1;
  return index < kNames.size() ? std::string("SIG") + kNames.at(index) : "signal " + std::to_string(number);
}

bool is_restarted_after_stop(const SystemCall& call) {
  return call.number == kRestart || known_call(call.number).on_stop == OnStop::Restarts;
}

bool may_write_more_than(const SystemCall& call, std::uint64_t size) {
  const OnStop on_stop = known_call(call.number).on_stop;
  return on_stop == OnStop::CutsVectorWrite || (on_stop == OnStop::CutsWrite && call.arguments[2] > size);
}

}  // namespace pystack
