#include "platform/linux/pause_guard.h"

#include <utility>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

constexpr std::uint64_t kNeverSplit = 2048;  // A terminal takes this many bytes in one piece, a pipe twice as many.
constexpr std::uint64_t kPipeCapacity = 64 << 10;  // A longer write has to wait, however quick its reader.

constexpr std::size_t kMaxOpenThreads = 4;
constexpr std::size_t kMaxThreads = 1 << 16;

}  // namespace

bool PauseGuard::sleeps_in_long_write(Pid tid, const SystemCall& call) const {
  if (!may_write_more_than(call, kNeverSplit)) return false;
  // A write that waits for a disk is in state D, which a stop does not interrupt.
  return !fields_after_name(read_proc_file(task_path(pid_, tid, "stat")).value_or("")).starts_with('D');
}

void PauseGuard::note_writer(Pid tid) {
  if (writers_.size() == kMaxThreads) writers_.clear();  // Most of these threads must have ended by now.
  writers_[static_cast<std::uint64_t>(tid)] = true;
}

bool PauseGuard::pause_is_unsafe(Pid tid, const SyscallFile& file) {
  if (file.state == SyscallFile::State::Unknown || writers_.contains(static_cast<std::uint64_t>(tid))) return true;
  if (file.call.number < 0) return false;
  if (sleeps_in_long_write(tid, file.call)) note_writer(tid);
  return !is_restarted_after_stop(file.call);
}

// Whether the thread's writes since the last check, or since it started, were long on average and mostly not to a disk.
bool PauseGuard::has_written_much(std::string_view io, Watched& watched) {
  const Writes now{to_number(status_value(io, "syscw")), to_number(status_value(io, "wchar")),
                   to_number(status_value(io, "write_bytes"))};
  // `syscw` rises when a call returns, but `write_bytes` during the call. So wait for a completed call to compare them.
  if (now.calls <= watched.writes.calls) return false;
  const Writes before = std::exchange(watched.writes, now);
  const std::uint64_t bytes = now.bytes - before.bytes;
  return bytes / (now.calls - before.calls) > kPipeCapacity && now.stored_bytes - before.stored_bytes < bytes / 2;
}

bool PauseGuard::pause_is_unsafe(Pid tid) {
  const auto key = static_cast<std::uint64_t>(tid);
  if (watched_.size() >= kMaxOpenThreads && !watched_.contains(key)) watched_.clear();
  Watched& watched = watched_[key];
  const std::string_view io = files_.io(tid, watched.io);
  const bool knows_writes = !io.empty();
  if (has_written_much(io, watched)) note_writer(tid);
  return pause_is_unsafe(tid, files_.syscall(tid, watched.call)) || !knows_writes;
}

}  // namespace pystack::platform
