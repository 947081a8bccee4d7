#include "target/kernel_wait.h"

#include <algorithm>
#include <span>

#include "target/target.h"

namespace pystack {
namespace {

using Kind = KernelWait::Kind;

// Where a call's arguments say what it waits for.
enum class Subject : std::uint8_t { Nothing, Descriptor, PollList, SelectSets, Futex, Child, ChildByType };

struct KnownCall {
  std::int64_t number;
  std::string_view name;
  Kind kind;
  Subject subject = Subject::Nothing;
};

constexpr std::int64_t kPoll = 7;
constexpr std::int64_t kFutex = 202;
constexpr std::int64_t kRestart = 219;
constexpr std::int64_t kClockSleep = 230;

constexpr std::array kCalls{
    KnownCall{0, "read", Kind::Io, Subject::Descriptor},
    KnownCall{1, "write", Kind::Io, Subject::Descriptor},
    KnownCall{2, "open", Kind::Io},
    KnownCall{4, "stat", Kind::Io},
    KnownCall{kPoll, "poll", Kind::Io, Subject::PollList},
    KnownCall{16, "ioctl", Kind::Io, Subject::Descriptor},
    KnownCall{17, "pread", Kind::Io, Subject::Descriptor},
    KnownCall{18, "pwrite", Kind::Io, Subject::Descriptor},
    KnownCall{19, "readv", Kind::Io, Subject::Descriptor},
    KnownCall{20, "writev", Kind::Io, Subject::Descriptor},
    KnownCall{23, "select", Kind::Io, Subject::SelectSets},
    KnownCall{34, "pause", Kind::Sleep},
    KnownCall{35, "nanosleep", Kind::Sleep},
    KnownCall{40, "sendfile", Kind::Io, Subject::Descriptor},
    KnownCall{42, "connect", Kind::Io, Subject::Descriptor},
    KnownCall{43, "accept", Kind::Io, Subject::Descriptor},
    KnownCall{44, "send", Kind::Io, Subject::Descriptor},
    KnownCall{45, "recv", Kind::Io, Subject::Descriptor},
    KnownCall{46, "sendmsg", Kind::Io, Subject::Descriptor},
    KnownCall{47, "recvmsg", Kind::Io, Subject::Descriptor},
    KnownCall{56, "clone", Kind::Child},
    KnownCall{58, "vfork", Kind::Child},
    KnownCall{61, "wait4", Kind::Child, Subject::Child},
    KnownCall{72, "fcntl", Kind::Io, Subject::Descriptor},
    KnownCall{73, "flock", Kind::Io, Subject::Descriptor},
    KnownCall{74, "fsync", Kind::Io, Subject::Descriptor},
    KnownCall{75, "fdatasync", Kind::Io, Subject::Descriptor},
    KnownCall{128, "sigtimedwait", Kind::Other},
    KnownCall{130, "sigsuspend", Kind::Other},
    KnownCall{kFutex, "futex", Kind::Futex, Subject::Futex},
    KnownCall{217, "getdents", Kind::Io, Subject::Descriptor},
    KnownCall{kClockSleep, "clock_nanosleep", Kind::Sleep},
    KnownCall{232, "epoll_wait", Kind::Io, Subject::Descriptor},
    KnownCall{247, "waitid", Kind::Child, Subject::ChildByType},
    KnownCall{257, "open", Kind::Io},
    KnownCall{262, "stat", Kind::Io},
    KnownCall{270, "select", Kind::Io, Subject::SelectSets},
    KnownCall{271, "poll", Kind::Io, Subject::PollList},
    KnownCall{281, "epoll_wait", Kind::Io, Subject::Descriptor},
    KnownCall{288, "accept", Kind::Io, Subject::Descriptor},
    KnownCall{426, "io_uring_enter", Kind::Io, Subject::Descriptor},
    KnownCall{435, "clone", Kind::Child},
    KnownCall{441, "epoll_wait", Kind::Io, Subject::Descriptor},
};

constexpr std::uint64_t kMaxDescriptors = 1 << 16;

// A wait with a time-out that a stop has interrupted goes on under one number for all, but keeps its arguments.
std::int64_t restarted_call(const SystemCall& call) {
  constexpr std::uint64_t kLastClock = 15;
  constexpr std::array<std::uint64_t, 5> kFutexWaits{0x9, 0x80, 0x89, 0x109, 0x189};
  if (call.arguments[0] <= kLastClock) return kClockSleep;
  return std::find(kFutexWaits.begin(), kFutexWaits.end(), call.arguments[1]) != kFutexWaits.end() ? kFutex : kPoll;
}

std::vector<int> polled(Target& target, Address list, std::uint64_t count) {
  struct Entry {
    std::int32_t descriptor, events;
  };
  std::vector<Entry> entries(std::min(count, kMaxDescriptors));
  std::vector<int> descriptors;
  if (!target.read_into(list, std::as_writable_bytes(std::span(entries)))) return descriptors;
  for (const Entry& entry : entries) {
    if (entry.descriptor >= 0) descriptors.push_back(entry.descriptor);
  }
  return descriptors;
}

std::vector<int> selected(Target& target, const SystemCall& call) {
  const std::uint64_t count = std::min(call.arguments[0], kMaxDescriptors);
  std::vector<std::byte> bits((count + 7) / 8);
  std::vector<int> descriptors;
  for (const Address set : {call.arguments[1], call.arguments[2]}) {
    if (set == 0 || !target.read_into(set, bits)) continue;
    for (std::uint64_t bit = 0; bit < count; ++bit) {
      if (std::to_integer<int>(bits[bit / 8] >> bit % 8) & 1) descriptors.push_back(static_cast<int>(bit));
    }
  }
  return descriptors;
}

}  // namespace

KernelWait wait_in_linux_call(const SystemCall& call, Target& target) {
  const std::int64_t number = call.number == kRestart ? restarted_call(call) : call.number;
  const auto* known =
      std::find_if(kCalls.begin(), kCalls.end(), [&](const auto& next) { return next.number == number; });
  KernelWait wait;
  wait.kind = Kind::Other;
  if (known == kCalls.end()) return wait;
  wait.kind = known->kind;
  wait.call = known->name;

  constexpr std::uint64_t kByPid = 1;
  const auto& arguments = call.arguments;
  const auto integer = [&](std::size_t index) { return static_cast<std::int32_t>(arguments[index]); };
  switch (known->subject) {
    case Subject::Descriptor: wait.descriptors = {integer(0)}; break;
    case Subject::PollList: wait.descriptors = polled(target, arguments[0], arguments[1]); break;
    case Subject::SelectSets:
      // To select nothing is how older CPythons sleep.
      if (integer(0) == 0) wait.kind = Kind::Sleep;
      wait.descriptors = selected(target, call);
      break;
    case Subject::Futex:
      wait.address = arguments[0];
      wait.timed = arguments[3] != 0;
      break;
    case Subject::Child: wait.child = std::max(integer(0), 0); break;
    case Subject::ChildByType: wait.child = arguments[0] == kByPid ? integer(1) : 0; break;
    case Subject::Nothing: break;
  }
  return wait;
}

}  // namespace pystack
