#include "corefile/core_target.h"

#include <fmt/format.h>

#include <algorithm>

#include "arch/interrupted_call.h"
#include "corefile/arguments.h"

namespace pystack::corefile {
namespace {

// In glibc and musl, a `pthread_t` points to the library's `struct pthread`. The thread pointer register points to the
// start of that structure on x86-64, and to its end on aarch64.
constexpr Address kMaxUnderThreadPointer = cpu::kElfMachine == EM_AARCH64 ? kPage : 0;

}  // namespace

CoreTarget::CoreTarget(DumpedMemory memory, Notes notes, std::vector<std::string> warnings, const CoreOptions& options,
                       const FileAccess& files)
    : memory_(std::move(memory)),
      notes_(std::move(notes)),
      warnings_(std::move(warnings)),
      sysroot_(options.sysroot),
      files_(files),
      modules_(memory_, std::exchange(notes_.mappings, {}), notes_.in_executable, options, files) {
  for (const CoreThread& thread : notes_.threads) {
    by_id_.emplace(static_cast<std::uint64_t>(thread.tid), &thread);
    if (thread.thread_pointer != 0) by_thread_pointer_.emplace(thread.thread_pointer, thread.tid);
  }
}

const CoreThread* CoreTarget::thread(Pid tid) const {
  const auto known = by_id_.find(static_cast<std::uint64_t>(tid));
  return known == by_id_.end() ? nullptr : known->second;
}

std::vector<std::string> CoreTarget::arguments() const { return read_arguments(memory_, notes_); }

// Mapped files supply only the memory that the core's writer omitted as unchanged. Memory that was dumped but lost to
// truncation stays unreadable even if it is read-only, since it was dumped because it differs from the file.
bool CoreTarget::fill(Address address, std::span<std::byte> into) {
  while (!into.empty()) {
    const DumpedMemory::Extent extent = memory_.extent_at(address);
    std::size_t size = std::min<std::uint64_t>(extent.size, into.size());
    if (!extent.offset) {
      size = extent.writable ? 0 : modules_.read(address, into.first(size));
    } else if (!memory_.file().read(*extent.offset, into.first(size))) {
      return false;
    }
    if (size == 0) return false;
    address += size;
    into = into.subspan(size);
  }
  return true;
}

Read<void> CoreTarget::read(std::span<ReadRequest> requests) {
  for (ReadRequest& request : requests) request.filled = fill(request.address, request.into);
  return {};
}

File CoreTarget::open_path(const std::string& path) const {
  // A core does not record the working folder, so relative paths cannot be resolved.
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) return nullptr;
  FileAccess::Opened opened = files_.open_regular(sysroot_, path);
  if (!opened) return nullptr;
  InputFile file(std::move(*opened));
  // Files in /proc look regular and empty, and reading one may block.
  return file.size() == 0 ? nullptr : std::move(file).release();
}

// The `pthread_t` takes precedence: `own_id` may date from before a fork, or be in another pid namespace than the
// core's.
std::optional<Pid> CoreTarget::thread_id(Pid own_id, Address handle) {
  const auto above = by_thread_pointer_.lower_bound(handle);
  if (above != by_thread_pointer_.end() && above->first - handle <= kMaxUnderThreadPointer) return above->second;
  if (notes_.incomplete) return own_id;
  if (const CoreThread* its = thread(own_id); its != nullptr && its->thread_pointer == 0) return own_id;
  return notes_.is_forked ? std::nullopt : std::optional<Pid>(0);
}

bool CoreTarget::is_running(Pid tid) {
  const CoreThread* its = thread(tid);
  if (its == nullptr) return false;
  const Read<std::optional<SystemCall>> call = interrupted_linux_call(its->registers, memory_reader());
  // If the code at pc is unreadable, its file is missing or the thread made a wild jump. Then only the thread that took
  // the fatal signal counts as running.
  return call ? !*call : notes_.signal != 0 && its == &notes_.threads.front();
}

KernelWait CoreTarget::kernel_wait(Pid tid) {
  const CoreThread* its = thread(tid);
  if (its == nullptr) return {};
  const std::optional<SystemCall> call = interrupted_linux_call(its->registers, memory_reader()).value_or(std::nullopt);
  if (call) return wait_in_linux_call(*call, memory_reader());
  return {is_running(tid) ? KernelWait::Kind::None : KernelWait::Kind::Unknown};
}

NativeView* CoreTarget::native_view() {
  return native_view_ ? &*native_view_ : &native_view_.emplace(*this, memory_, modules_, notes_);
}

std::optional<FatalSignal> CoreTarget::fatal_signal() const {
  if (notes_.signal == 0) return std::nullopt;
  return FatalSignal{notes_.signal, name_of_linux_signal(notes_.signal), notes_.threads.front().tid};
}

std::vector<std::string> CoreTarget::warnings() const {
  std::vector<std::string> warnings = modules_.warnings();
  warnings.insert(warnings.begin(), warnings_.begin(), warnings_.end());
  return warnings;
}

}  // namespace pystack::corefile
