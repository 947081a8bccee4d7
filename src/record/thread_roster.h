#pragma once

#include "base/integer_map.h"
#include "profile/profile.h"
#include "snapshot/python_process.h"
#include "target/budget.h"
#include "target/native_view.h"

namespace pystack {

// Gives each thread of one process its entry in `Profile::threads`, and keeps the names there up to date.
class ThreadRoster {
 public:
  ThreadRoster(const PythonProcess& process, Profile& profile) : process_(process), profile_(profile) {}

  ThreadIndex index_of(const python::Thread& thread);

  // For a thread that Python does not know.
  ThreadIndex index_of(Pid tid, const NativeView& view);

  // After a tick: reads the names if a thread is new, and now and then in case one was renamed.
  void update_names(const Clock& clock, Instant now);

 private:
  struct Entry {
    ThreadIndex index = kAnyThread;
    std::uint64_t ident = 0;
  };

  void read_names();

  const PythonProcess& process_;
  Profile& profile_;
  IntegerMap<Entry> entries_;  // By the thread's id.
  int reads_wanted_ = 0;
  Instant next_rereading_;
  Budget budget_{25, Duration(0)};
};

}  // namespace pystack
