#include "platform/macos/logic/threads.h"

#include "base/integer_map.h"

namespace pystack::platform::macos {
namespace {

// A `pthread_t` is the address of libpthread's record of the thread, which has the thread-specific data here.
constexpr Address kStorageOffset = 224;

// On arm64 the kernel may keep the number of the CPU in the low bits of that address.
constexpr Address kCpuBits = 7;

}  // namespace

// While we hold a right to a port, every further one comes under the same name.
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
  // Ids rise, so one that is missing among those that we know is of a thread that has ended, or was never ours.
  if (tid > 0 && (threads_.empty() || tid > threads_.rbegin()->first)) list();
  const auto thread = threads_.find(tid);
  return thread == threads_.end() ? nullptr : &thread->second;
}

// CPython records the id from 3.11 on, and keeps the parent's after a fork. The handle stays right.
std::optional<Pid> Threads::identify(Pid own_id, Address handle) {
  if (has(own_id)) return own_id;
  list();
  if (threads_.contains(own_id)) return own_id;
  for (const auto& [tid, thread] : threads_) {
    const std::optional<ThreadIdentity> identity = kernel_.identity_of(thread.port.name());
    if (identity && (identity->storage & ~kCpuBits) == handle + kStorageOffset) return tid;
  }
  // A thread that is older than all of the task's is one of its parent's.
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

// The time of a thread that is on a CPU may lag, so to have been seen running counts as progress too.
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

std::span<const ThreadStatus> Threads::survey() {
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
