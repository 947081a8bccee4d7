#pragma once

#include <optional>

#include "base/address.h"
#include "base/integer_map.h"
#include "platform/linux/process_memory.h"
#include "platform/posix/descriptor.h"
#include "target/target.h"

namespace pystack::platform {

// Thread ids come from the target's memory, so check them with this before acting on one.
bool is_thread_of(Pid pid, Pid tid);

// The kernel's view of one process's threads.
class Threads {
 public:
  Threads(Pid pid, bool in_other_namespace, ProcessMemory& memory)
      : pid_(pid), in_other_namespace_(in_other_namespace), memory_(memory) {}

  // As `Target::thread_id`.
  std::optional<Pid> identify(Pid own_id, Address handle);

  // The state letter in the thread's `stat` file, such as R for running. 0 if the thread has ended.
  char state(Pid tid);

  StopReason stop_reason_of(Pid tid);

 private:
  [[nodiscard]] bool exists(Pid tid) const;
  Pid visible_id(Pid own_id);
  Pid visible_id_of_handle(Address handle);
  void map_new_threads();

  Pid pid_;
  bool in_other_namespace_;
  ProcessMemory& memory_;
  IntegerMap<Pid> visible_ids_;  // Maps ids in the target's pid namespace to ids in ours.
  IntegerMap<Descriptor> stat_files_;
};

}  // namespace pystack::platform
