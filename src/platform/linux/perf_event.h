#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "arch/cpu.h"
#include "base/address.h"
#include "platform/posix/descriptor.h"

// Opening perf events, and reading their ring buffers. See perf_event_open(2).
namespace pystack::platform {

// Why the kernel gives us no perf events, and the remedy, for the user. Returns nullopt if it gives them. The first
// call finds out, without risk under a seccomp filter that kills for perf_event_open.
const std::optional<std::string>& perf_event_refusal();

// A software event that leaves the kernel out, as one without privileges must. `config` is a PERF_COUNT_SW_ constant.
perf_event_attr software_event(std::uint64_t config);

// Opens the event for one thread, on one CPU or on all. On failure errno is set. If there is a `perf_event_refusal`,
// this fails with EACCES and makes no system call.
Descriptor open_perf_event(const perf_event_attr& event, Pid tid, int cpu = -1);

// The registers that a sample needs for unwinding, as `sample_regs_user`, and as the sample then lists them.
constexpr std::uint64_t kSampledRegisterMask =
    cpu::kHasLinkRegister ? (std::uint64_t{1} << aarch64::kRegisterCount) - 1 : 0xFF01FF;
using SampledRegisters = std::array<std::uint64_t, cpu::kRegisterCount>;
cpu::Registers in_dwarf_order(const SampledRegisters& sampled);

// An event's ring buffer. The mapping keeps the event alive, so its descriptor may be closed.
//
// Rings count against the user's RLIMIT_MEMLOCK, which the target may need for io_uring. So all of ours together stay
// within half of the usual limit.
class PerfRing {
 public:
  static constexpr std::size_t kMaxLockedBytes = 4 << 20;

  enum class Mode : std::uint8_t {
    // New records replace the oldest. These rings only save us work, so they get at most half of `kMaxLockedBytes`.
    Overwrite,
    // Records stay until `take` has returned them. Those that do not fit are counted in a PERF_RECORD_LOST.
    Queue,
  };

  // Whether our budget has room for a ring with that many pages of records.
  static bool has_room(std::size_t pages, Mode mode);

  // `pages` must be a power of two. Returns null if our budget or the kernel's has no room.
  static std::unique_ptr<PerfRing> map(const Descriptor& event, std::size_t pages, Mode mode);

  PerfRing(const PerfRing&) = delete;
  PerfRing& operator=(const PerfRing&) = delete;
  ~PerfRing();

  // How many bytes of records the kernel has written so far. A position in the ring is such a count.
  [[nodiscard]] std::uint64_t head() const { return __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE); }

  // Where the kernel keeps `head`, for a caller that polls hundreds of rings.
  [[nodiscard]] const volatile __u64* head_location() const { return &control_->data_head; }

  // How many bytes of records the ring holds.
  [[nodiscard]] std::size_t capacity() const { return records_.size(); }

  // Copies at most `capacity` bytes from `position` on, around the end of the ring if need be.
  void copy(std::uint64_t position, std::span<std::byte> into) const;
  [[nodiscard]] perf_event_header header_at(std::uint64_t position) const;

  // For `Mode::Queue`. Moves the oldest record, with its header, to `buffer`, and returns the part that it fills. That
  // is empty if there is no record. A record that is longer than `buffer` is cut.
  std::span<std::byte> take(std::span<std::byte> buffer);

 private:
  PerfRing(void* mapping, std::size_t pages, Mode mode);

  perf_event_mmap_page* control_;
  std::span<const std::byte> records_;
  Mode mode_;
};

}  // namespace pystack::platform
