#include "record/thread_roster.h"

namespace pystack {
namespace {

// A thread enters its name only after it has begun to run Python.
constexpr int kReadsForNewThread = 3;
constexpr Duration kRereadingPeriod = std::chrono::milliseconds(250);

std::uint64_t key_of(const python::Thread& thread) {
  const Pid tid = thread.tid().value_or(0);
  return tid != 0 ? static_cast<std::uint64_t>(tid) : thread.state().ident;
}

}  // namespace

ThreadIndex ThreadRoster::index_of(const python::Thread& thread) {
  Entry& entry = entries_[key_of(thread)];
  if (entry.ident == thread.state().ident && entry.index != kAnyThread) return entry.index;
  // One that was seen before it entered Python keeps its entry.
  if (entry.index == kAnyThread || entry.ident != 0) {
    entry.index = static_cast<ThreadIndex>(profile_.threads.size());
    profile_.threads.push_back({process_.target().pid(), thread.tid().value_or(0), {}});
  }
  entry.ident = thread.state().ident;
  reads_wanted_ = kReadsForNewThread;
  return entry.index;
}

ThreadIndex ThreadRoster::index_of(Pid tid, const NativeView& view) {
  Entry& entry = entries_[static_cast<std::uint64_t>(tid)];
  if (entry.index == kAnyThread) {
    entry.index = static_cast<ThreadIndex>(profile_.threads.size());
    profile_.threads.push_back({process_.target().pid(), tid, view.name_of(tid)});
  }
  return entry.index;
}

void ThreadRoster::update_names(const Clock& clock, Instant now) {
  if (reads_wanted_ == 0 && now < next_rereading_) return;
  budget_.run_if_due(clock, now, [&] {
    read_names();
    reads_wanted_ = std::max(reads_wanted_ - 1, 0);
    next_rereading_ = now + kRereadingPeriod;
  });
}

void ThreadRoster::read_names() {
  // The oldest interpreter comes last, so that its name for a thread that is in several stands.
  for (const auto& interpreter : process_.runtime().interpreters()) {
    const IntegerMap<std::string> names = process_.thread_names(*interpreter);
    for (const python::Interpreter::Member& member : interpreter->members()) {
      const auto entry = entries_.find(key_of(*member.thread));
      const auto name = names.find(member.thread->state().ident);
      if (entry != entries_.end() && name != names.end()) profile_.threads[entry->second.index].name = name->second;
    }
  }
}

}  // namespace pystack
