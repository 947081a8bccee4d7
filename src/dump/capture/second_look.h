#pragma once

#include "dump/capture/dump.h"

namespace pystack {

// The frames of a running thread seldom stay at one instruction while they are read. So their locals and the locks
// that they hold count only if a later sample shows them too.
class SecondLook {
 public:
  // Notes a thread that ran, as the last sample has it, with its index in the dump.
  void add(const python::Thread& thread, std::uint32_t index);

  // Takes that sample, and removes from the dump what it does not confirm.
  Read<void> take(PythonProcess& process, const DumpRequest& request, Dump& dump) &&;

 private:
  struct FirstLook {
    std::uint32_t index;
    std::uint64_t id;
    std::vector<python::LiveFrame> frames;
  };

  IntegerMap<FirstLook> threads_;  // By the address of the thread's state.
};

}  // namespace pystack
