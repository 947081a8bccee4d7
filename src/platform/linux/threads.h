#pragma once

#include "base/address.h"
#include "base/integer_map.h"
#include "platform/linux/descriptor.h"

namespace pystack::platform {

// The kernel's view of one process's threads.
class Threads {
 public:
  Threads(Pid pid, bool in_other_namespace) : pid_(pid), in_other_namespace_(in_other_namespace) {}

  // As `Target::thread_id` and `Target::is_running`.
  Pid visible_id(Pid own_id);
  bool is_running(Pid tid);

 private:
  void map_ids();

  Pid pid_;
  bool in_other_namespace_;
  IntegerMap<Pid> visible_ids_;  // By the id in the target's namespace.
  IntegerMap<Descriptor> stat_files_;
};

}  // namespace pystack::platform
