#include "platform/macos/logic/threads.h"

#include "base/integer_map.h"

namespace pystack::platform::macos {
namespace {

// A `pthread_t` points to libpthread's thread structure, whose thread-specific data is at this offset.
constexpr Address kStorageOffset = 224;

// On arm64 the kernel may keep the number of the CPU in the low bits of that address.
constexpr Address kCpuBits = 7;

}  // namespace

// Mach gives us the same name for a port as long as we hold a right to it, so names identify known threads.
void Threads::list() {
  IntegerMap<Pid> known;
  for (const auto& [tid, thread] : threads_) known[thread.port.name()] = tid;
  std::map<Pid, Thread> threads;
  for (const PortName name : kernel_.threads_of(task_)) {
    Port port(kernel_, name);
    if (const auto old = known.find(name); old != known.end()) {
      threads.insert(threads_.extract(old->second));
    } else if (const std::optional<ThreadIdentity> identity = kernel_.identity_of(name)) {
      threads.try_emplace(identity->id, Thread{std::move(port), 0, {identity->id}});
    }
  }
  threads_ = std::move(threads);
}

Threads::Thread* Threads::find(Pid tid) {
  // Thread ids only increase. An unknown id below the highest known one belongs to a thread that has ended, or to
  // another process, so there is no need to list again.
  if (tid > 0 && (threads_.empty() || tid > threads_.rbegin()->first)) list();
  const auto thread = threads_.find(tid);
  return thread == threads_.end() ? nullptr : &thread->second;
}

// CPython records `native_thread_id` from 3.11 on, but keeps the parent's value after a fork. The `pthread_t` stays
// valid.
std::optional<Pid> Threads::identify(Pid own_id, Address handle) {
  if (has(own_id)) return own_id;
  list();
  if (threads_.contains(own_id)) return own_id;
  for (const auto& [tid, thread] : threads_) {
    const std::optional<ThreadIdentity> identity = kernel_.identity_of(thread.port.name());
    if (identity && (identity->storage & ~kCpuBits) == handle + kStorageOffset) return tid;
  }
  // An id below those of all the task's threads belongs to the parent from which it was forked.
  return own_id > 0 && own_id < first() ? std::nullopt : std::optional<Pid>(0);
}

Pid Threads::first() {
  if (threads_.empty()) list();
  return threads_.empty() ? 0 : threads_.begin()->first;
}

std::optional<ThreadActivity> Threads::activity_of(Pid tid) {
  const Thread* thread = find(tid);
  return thread != nullptr ? kernel_.activity_of(thread->port.name()) : std::nullopt;
}

std::optional<cpu::Registers> Threads::registers_of(Pid tid) {
  const Thread* thread = find(tid);
  return thread != nullptr ? kernel_.registers_of(thread->port.name()) : std::nullopt;
}

bool Threads::read_cpu_times(CpuTimes& times) {
  list();
  times.threads.clear();
  for (const auto& [tid, thread] : threads_) {
    if (const std::optional<ThreadActivity> activity = kernel_.activity_of(thread.port.name())) {
      times.threads.emplace_back(tid, std::chrono::nanoseconds(activity->time));
    }
  }
  return !times.threads.empty();
}

// A running thread's CPU time may lag, so having been seen running also counts as progress.
bool Threads::update(Thread& thread) {
  const std::optional<ThreadActivity> activity = kernel_.activity_of(thread.port.name());
  if (!activity) return false;
  ThreadStatus& status = thread.status;
  if (status.progress == 0 || status.running || activity->is_running || activity->time != thread.time) {
    ++status.progress;
  }
  status.running = activity->is_running;
  thread.time = activity->time;
  return true;
}

std::span<const ThreadStatus> Threads::poll_threads() {
  list();
  statuses_.clear();
  for (auto& [tid, thread] : threads_) {
    if (update(thread)) statuses_.push_back(thread.status);
  }
  return statuses_;
}

std::optional<ThreadStatus> Threads::status_of(Pid tid) {
  Thread* thread = find(tid);
  return thread != nullptr && update(*thread) ? std::optional(thread->status) : std::nullopt;
}

}  // namespace pystack::platform::macos
