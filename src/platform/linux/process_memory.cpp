#include "platform/linux/process_memory.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

#include "platform/linux/procfs.h"

namespace pystack::platform {

ProcessMemory::ProcessMemory(Pid pid)
    : pid_(pid), thread_(live_thread(pid)), file_(open_for_reading(proc_path(thread_, "mem"))) {}

Read<void> ProcessMemory::read_file(std::span<ReadRequest> requests) const {
  if (!file_) return fail(Fault::Denied);
  for (ReadRequest& request : requests) {
    const ssize_t copied =
        pread(file_.get(), request.into.data(), request.into.size(), static_cast<off_t>(request.address));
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
    // A sandbox may refuse the call with any error. The file has the same rules of access otherwise.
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

bool ProcessMemory::was_replaced() const {
  // A live address space has nothing at address 0 and says so with an error. A dead one gives the end of the file.
  char byte = 0;
  return pread(file_.get(), &byte, 1, 0) == 0;
}

}  // namespace pystack::platform
