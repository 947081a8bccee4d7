#include "platform/linux/process_memory.h"

#include <algorithm>
#include <cerrno>
#include <climits>

#include "platform/linux/procfs.h"

namespace pystack::platform {

ProcessMemory::ProcessMemory(Pid pid) : pid_(pid), file_(open_for_reading(proc_path(pid, "mem"))) {}

Read<void> ProcessMemory::read(std::span<ReadRequest> requests) {
  while (!requests.empty()) {
    const std::size_t count = std::min<std::size_t>(requests.size(), IOV_MAX);
    local_.clear();
    remote_.clear();
    for (const ReadRequest& request : requests.first(count)) {
      local_.push_back({request.into.data(), request.into.size()});
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel wants the target's address as a pointer.
      remote_.push_back({reinterpret_cast<void*>(request.address), request.into.size()});
    }
    const ssize_t copied = process_vm_readv(static_cast<pid_t>(pid_), local_.data(), count, remote_.data(), count, 0);
    if (copied < 0 && errno == ESRCH) return fail(Fault::ProcessGone);
    if (copied < 0 && (errno == EPERM || errno == ENOSYS)) return fail(Fault::Denied);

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

bool ProcessMemory::was_replaced() const {
  // A live address space has nothing at address 0 and says so with an error. A dead one gives the end of the file.
  char byte = 0;
  return pread(file_.get(), &byte, 1, 0) == 0;
}

}  // namespace pystack::platform
