#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "arch/kernel_wait.h"
#include "base/address.h"

// What we know of the Linux system calls in which a thread can block. Call numbers are those of this build's CPU.
namespace pystack {

struct SystemCall {
  std::int64_t number = -1;  // Negative if the thread is not in a system call.
  std::array<std::uint64_t, 6> arguments{};

  bool operator==(const SystemCall&) const = default;
};

// Copies bytes from the target's memory. Returns false if any of them cannot be read.
using MemoryReader = std::function<bool(Address address, std::span<std::byte> into)>;

// What a thread that is blocked in `call` waits for. `read` fetches the descriptor sets of poll and select. If it is
// null, no descriptors are listed.
KernelWait wait_in_linux_call(const SystemCall& call, const MemoryReader& read);

// Whether the kernel always restarts `call` after a ptrace stop, so that the program notices nothing. Other calls,
// such as epoll_wait, may fail with EINTR or return a short count: see signal(7).
bool is_restarted_after_stop(const SystemCall& call);

// Whether `call` is a write to a stream that may be of more than `size` bytes. The length of writev and sendmsg is not
// among their arguments, so those two always count.
bool may_write_more_than(const SystemCall& call, std::uint64_t size);

// Such as "SIGSEGV", or "signal 40".
std::string name_of_linux_signal(int number);

}  // namespace pystack
