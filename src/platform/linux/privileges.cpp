#include "platform/privileges.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <optional>

#include "platform/posix/setuid.h"

namespace pystack::platform {
namespace {

constexpr int kPerfmon = 38;  // CAP_PERFMON, which headers before Linux 5.8 lack.

// The capabilities needed to read a process's memory, its files under /proc, and its perf events.
constexpr std::uint64_t kForReading = 1ULL << CAP_SYS_PTRACE | 1ULL << CAP_DAC_READ_SEARCH | 1ULL << kPerfmon;
constexpr std::uint64_t kAll = ~std::uint64_t{0};

// The kernel sets AT_SECURE when an exec has given the process more than its caller had.
bool has_file_capabilities() { return getauxval(AT_SECURE) != 0 && getuid() != 0; }

// Limits this thread's permitted set to `permitted`, and sets its effective set to `effective` (or keeps it) within
// that limit. Returns the previous effective set, or nullopt with errno set.
std::optional<std::uint64_t> change_capabilities(std::uint64_t permitted, std::optional<std::uint64_t> effective) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> halves{};
  if (syscall(SYS_capget, &header, halves.data()) != 0) return std::nullopt;
  const std::uint64_t before = std::uint64_t{halves[1].effective} << 32 | halves[0].effective;
  int shift = 0;
  for (__user_cap_data_struct& half : halves) {
    half.permitted &= static_cast<std::uint32_t>(permitted >> shift);
    half.effective = half.permitted & static_cast<std::uint32_t>(effective.value_or(before) >> shift);
    shift += 32;
  }
  if (syscall(SYS_capset, &header, halves.data()) != 0) return std::nullopt;
  return before;
}

}  // namespace

Result<void> limit_privileges() {
  TRY(
      refuse_setuid("Then run it with sudo, or let it start the program (`pystack-sample -- python app.py`), or let "
                    "one trusted group read processes: `chgrp GROUP FILE && chmod 750 FILE && setcap "
                    "cap_sys_ptrace,cap_dac_read_search+ep FILE`."));
  if (!has_file_capabilities() || change_capabilities(kForReading, std::nullopt)) return {};
  return fail(ErrorKind::Denied, fmt::format("cannot limit the capabilities of this program's file: {}. Remove them "
                                             "with `setcap -r FILE`, and use sudo.",
                                             std::strerror(errno)));
}

std::uint64_t exchange_file_capabilities(std::uint64_t effective) {
  return has_file_capabilities() ? change_capabilities(kAll, effective).value_or(0) : 0;
}

}  // namespace pystack::platform
