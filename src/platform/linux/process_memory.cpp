#include "platform/linux/process_memory.h"

#include <elf.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

#include "platform/linux/descriptors.h"
#include "platform/linux/procfs.h"

namespace pystack::platform {

ProcessMemory::ProcessMemory(Pid pid)
    : pid_(pid), thread_(live_thread(pid)), file_(open_for_reading(proc_path(thread_, "mem"))) {
  if (file_ && may_keep(file_.get(), Reopening::Cheap)) return;
  file_ = Descriptor();
  random_ = find_random_bytes();
  if (random_) return;
  // The process is in the middle of an exec, or a sandbox hides the address of its stack.
  file_ = open_for_reading(proc_path(thread_, "mem"));
  if (file_ && !may_keep(file_.get(), Reopening::Costly)) file_ = Descriptor();
}

// /proc/PID/auxv is denied whenever `mem` is, so we look for the auxiliary vector on the initial stack. It follows the
// argv and envp pointers, and the random bytes follow it.
std::optional<ProcessMemory::RandomBytes> ProcessMemory::find_random_bytes() {
  constexpr Address kMaxSearched = 8 << 20;  // More than exec allows for argv and envp.
  const Address stack = stat_field(thread_, StatField::StartOfStack).value_or(0);
  if (stack == 0) return std::nullopt;
  const Address start = stack / kWord * kWord + kWord;  // Past `argc`.
  std::array<Address, kPage / kWord> page{};
  Address key = 0;
  for (Address address = start; address - start < kMaxSearched;) {
    const std::span words = std::span(page).first((kPage - address % kPage) / kWord);
    if (!read_one(address, std::as_writable_bytes(words))) break;
    for (const Address word : words) {
      RandomBytes random{word};
      if (std::exchange(key, word) == AT_RANDOM && word - address < kPage && read_one(word, random.bytes))
        return random;
      address += kWord;
    }
  }
  return std::nullopt;
}

Read<void> ProcessMemory::read_one(Address address, std::span<std::byte> into) {
  ReadRequest request{address, into};
  TRY(read({&request, 1}));
  if (!request.filled) return fail(Fault::Unmapped);
  return {};
}

Read<void> ProcessMemory::read_file(std::span<ReadRequest> requests) const {
  const Descriptor opened = file_ ? Descriptor() : open_for_reading(proc_path(thread_, "mem"));
  const int file = file_ ? file_.get() : opened.get();
  if (file < 0) return fail(has_memory(pid_, thread_) ? Fault::Denied : Fault::ProcessGone);
  for (ReadRequest& request : requests) {
    const ssize_t copied = pread(file, request.into.data(), request.into.size(), static_cast<off_t>(request.address));
    if (copied == 0 && !request.into.empty()) return fail(Fault::ProcessGone);
    request.filled = copied == static_cast<ssize_t>(request.into.size());
  }
  return {};
}

Read<void> ProcessMemory::read(std::span<ReadRequest> requests) {
  while (!requests.empty()) {
    if (!has_system_call_) return read_file(requests);
    const std::size_t count = std::min<std::size_t>(requests.size(), IOV_MAX);
    local_.clear();
    remote_.clear();
    for (const ReadRequest& request : requests.first(count)) {
      local_.push_back({request.into.data(), request.into.size()});
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel wants the target's address as a pointer.
      remote_.push_back({reinterpret_cast<void*>(request.address), request.into.size()});
    }
    const ssize_t copied =
        process_vm_readv(static_cast<pid_t>(thread_), local_.data(), count, remote_.data(), count, 0);
    if (copied < 0 && errno == ESRCH) {
      const Pid ended = std::exchange(thread_, live_thread(pid_));
      if (thread_ == ended) return fail(Fault::ProcessGone);
      continue;
    }
    // A sandbox may refuse process_vm_readv with any errno. Fall back to /proc/PID/mem, which has the same ptrace
    // check.
    if (copied < 0 && errno != EFAULT && errno != ENOMEM && errno != EINVAL) {
      has_system_call_ = false;
      continue;
    }

    // The kernel stops at the first range that it cannot read. The next call starts after that one.
    auto left = static_cast<std::size_t>(std::max<ssize_t>(copied, 0));
    std::size_t done = 0;
    for (bool filled = true; filled && done < count; ++done) {
      ReadRequest& request = requests[done];
      filled = request.filled = left >= request.into.size();
      if (filled) left -= request.into.size();
    }
    requests = requests.subspan(done);
  }
  return {};
}

std::uint64_t ProcessMemory::exec_id() {
  const std::optional<RandomBytes> random = random_ ? random_ : find_random_bytes();
  return random ? load<std::uint64_t>(random->bytes.data()) ^ load<std::uint64_t>(&random->bytes[kWord]) : 0;
}

bool ProcessMemory::was_replaced() {
  RandomBytes now;
  // Reading address 0 fails with an error in a live address space, and returns end-of-file in one that is gone.
  if (file_) return pread(file_.get(), now.bytes.data(), 1, 0) == 0;
  const Read<void> outcome = read_one(random_ ? random_->address : 0, now.bytes);
  if (!outcome && outcome.error() != Fault::Unmapped) return outcome.error() == Fault::ProcessGone;
  // If the random bytes exist now but did not when we attached, an exec was under way then.
  return random_ ? !outcome || now.bytes != random_->bytes : find_random_bytes().has_value();
}

}  // namespace pystack::platform
