#include "snapshot/native_process.h"

#include <algorithm>

namespace pystack {

void NativeProcess::list_members() {
  members_.clear();
  process_.for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
    members_.push_back({thread.tid().value_or(0), &interpreter, &thread});
  });
  const auto by_id = [](const Member& a, const Member& b) { return a.tid < b.tid; };
  if (!std::is_sorted(members_.begin(), members_.end(), by_id)) std::sort(members_.begin(), members_.end(), by_id);
}

std::span<const NativeProcess::Member> NativeProcess::members_of(Pid tid) const {
  const auto first =
      std::partition_point(members_.begin(), members_.end(), [&](const Member& next) { return next.tid < tid; });
  return {first, std::find_if(first, members_.end(), [&](const Member& next) { return next.tid != tid; })};
}

Read<void> NativeProcess::read_python() {
  const Read<void> outcome = process_.sample();
  list_members();
  return outcome;
}

// Threads are paused one at a time. If they were paused together, each would stand still until the last one had got a
// CPU on which to stop.
Read<bool> NativeProcess::read_round(const std::function<void(const Member&)>& in_pause) {
  const std::vector<Pid>& planned = threads_.plan(1);
  const Pid tid = planned.empty() ? 0 : planned[0];
  const bool pauses_python = tid != 0 && !members_of(tid).empty();
  Read<void> outcome;
  const auto prefetch = [&] {
    if (pauses_python) process_.prefetch();
    threads_.warm_cache();
    return threads_.confirm();
  };
  const auto copy = [&](std::span<const Pid> stopped) {
    // Python goes first: memory can be read at once, but registers only when the thread has left its CPU.
    if (pauses_python) outcome = process_.sample(stopped);
    threads_.copy(stopped);
    if (!in_pause || !pauses_python || !outcome || stopped.empty()) return;
    list_members();
    for (const Member& member : members_of(stopped[0])) in_pause(member);
  };
  if (tid != 0) process_.target().while_paused(std::ref(prefetch), std::ref(copy));
  if (!pauses_python) outcome = process_.sample();
  list_members();
  TRY(outcome);

  const bool is_done = threads_.unwind();
  const bool has_entered_python = tid != 0 && !pauses_python && !members_of(tid).empty();
  return !(has_entered_python && native::Threads::retake(*threads_.find(tid))) && is_done;
}

std::span<const MergedFrame> NativeProcess::merge(const native::Threads::Thread* thread,
                                                  std::span<const Member> members) {
  states_.clear();
  for (const Member& member : members) states_.push_back(member.state);
  const std::optional<python::ExitingThread>& exiting = process_.runtime().exiting_thread();
  return merger_.merge(thread, states_, exiting && thread != nullptr && thread->status.tid == exiting->tid);
}

}  // namespace pystack
