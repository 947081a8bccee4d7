#include "platform/linux/perf_event.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "platform/linux/descriptors.h"
#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// The budget is for all targets together.
std::atomic<std::size_t> locked_bytes;
std::atomic<std::size_t> locked_bytes_to_overwrite;

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

// The records follow one page that holds a `perf_event_mmap_page`.
std::size_t mapped_size(std::size_t pages) { return (pages + 1) * page_size(); }

Descriptor open_unchecked(const perf_event_attr& event, Pid tid, int cpu) {
  return Descriptor(
      static_cast<int>(syscall(SYS_perf_event_open, &event, static_cast<pid_t>(tid), cpu, -1, PERF_FLAG_FD_CLOEXEC)));
}

// Returns the errno of opening an event on the calling thread, or 0.
int try_event() { return open_unchecked(software_event(PERF_COUNT_SW_DUMMY), 0, -1) ? 0 : errno; }

// A seccomp filter may answer by killing the caller, as systemd's filters do. A child inherits the filter, and takes
// that risk for us.
int try_event_in_child() {
  // Unlike fork, a clone without flags runs no atfork handlers, sends no SIGCHLD, and is hidden from a plain `wait`.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, 0, 0, 0, 0, 0));
  if (child < 0) return EPERM;
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);  // Its death must leave no core file.
    _exit(try_event());
  }
  int status = 0;
  while (waitpid(child, &status, __WALL) < 0) {
    if (errno != EINTR) return EPERM;
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

std::optional<std::string> find_refusal() {
  const bool is_filtered = prctl(PR_GET_SECCOMP) > 0;
  const int error = is_filtered ? try_event_in_child() : try_event();
  // A shortage of descriptors may pass, and says nothing about permission.
  if (error == 0 || error == EMFILE || error == ENFILE) return std::nullopt;
  const std::string setting = read_proc_file("/proc/sys/kernel/perf_event_paranoid").value_or("");
  if (const long level = std::strtol(setting.c_str(), nullptr, 10); error == EACCES && level > 2) {
    return fmt::format(
        "kernel.perf_event_paranoid is {}, which forbids perf_event_open. Use sudo, or run `sysctl "
        "kernel.perf_event_paranoid=2`.",
        level);
  }
  if (is_filtered) {
    return "a seccomp filter forbids perf_event_open. In Docker, add `--cap-add PERFMON`; in a systemd unit, "
           "`SystemCallFilter=perf_event_open`.";
  }
  return fmt::format("the kernel refuses perf_event_open: {}.", std::strerror(error));
}

}  // namespace

const std::optional<std::string>& perf_event_refusal() {
  static const std::optional<std::string> refusal = find_refusal();
  return refusal;
}

perf_event_attr software_event(std::uint64_t config) {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_SOFTWARE;
  event.config = config;
  event.exclude_kernel = 1;
  event.exclude_hv = 1;
  return event;
}

Descriptor open_perf_event(const perf_event_attr& event, Pid tid, int cpu) {
  if (perf_event_refusal()) {
    errno = EACCES;
    return Descriptor();
  }
  Descriptor opened = open_unchecked(event, tid, cpu);
  if (!opened) note_failed_open(errno);
  return opened;
}

// A sample lists them in the order of `enum perf_event_x86_regs` or `perf_event_arm_regs`, which on aarch64 is that of
// their DWARF numbers.
cpu::Registers in_dwarf_order(const SampledRegisters& sampled) {
  // ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15.
  constexpr std::array<unsigned, 17> kOfX86{0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
  cpu::Registers registers;
  for (unsigned position = 0; position < cpu::kRegisterCount; ++position)
    registers.set(cpu::kHasLinkRegister ? position : kOfX86[position], sampled[position]);
  return registers;
}

bool PerfRing::has_room(std::size_t pages, Mode mode) {
  const std::size_t size = mapped_size(pages);
  return locked_bytes + size <= kMaxLockedBytes &&
         (mode == Mode::Queue || locked_bytes_to_overwrite + size <= kMaxLockedBytes / 2);
}

std::unique_ptr<PerfRing> PerfRing::map(const Descriptor& event, std::size_t pages, Mode mode) {
  if (!has_room(pages, mode)) return nullptr;
  // The kernel heeds `data_tail` only in a mapping that we can write to.
  const int protection = mode == Mode::Queue ? PROT_READ | PROT_WRITE : PROT_READ;
  void* mapping = mmap(nullptr, mapped_size(pages), protection, MAP_SHARED, event.get(), 0);
  return std::unique_ptr<PerfRing>(mapping == MAP_FAILED ? nullptr : new PerfRing(mapping, pages, mode));
}

PerfRing::PerfRing(void* mapping, std::size_t pages, Mode mode)
    : control_(static_cast<perf_event_mmap_page*>(mapping)),
      records_(static_cast<const std::byte*>(mapping) + page_size(), pages * page_size()),
      mode_(mode) {
  locked_bytes += mapped_size(pages);
  if (mode_ == Mode::Overwrite) locked_bytes_to_overwrite += mapped_size(pages);
}

PerfRing::~PerfRing() {
  const std::size_t size = page_size() + capacity();
  munmap(control_, size);
  locked_bytes -= size;
  if (mode_ == Mode::Overwrite) locked_bytes_to_overwrite -= size;
}

void PerfRing::copy(std::uint64_t position, std::span<std::byte> into) const {
  const std::span<const std::byte> to_end = records_.subspan(position & (capacity() - 1));
  const std::size_t first = std::min(into.size(), to_end.size());
  std::memcpy(into.data(), to_end.data(), first);
  std::memcpy(into.data() + first, records_.data(), std::min(into.size(), capacity()) - first);
}

perf_event_header PerfRing::header_at(std::uint64_t position) const {
  perf_event_header header{};
  copy(position, std::as_writable_bytes(std::span(&header, 1)));
  return header;
}

std::span<std::byte> PerfRing::take(std::span<std::byte> buffer) {
  const std::uint64_t tail = control_->data_tail;
  if (tail == head()) return {};
  const std::size_t size = header_at(tail).size;
  const std::span<std::byte> record = buffer.first(std::min(size, buffer.size()));
  copy(tail, record);
  __atomic_store_n(&control_->data_tail, tail + size, __ATOMIC_RELEASE);
  return record;
}

}  // namespace pystack::platform
