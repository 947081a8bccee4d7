#pragma once

#include "dump/capture/dump.h"

namespace pystack {

// A running thread's frames seldom stay at one instruction while we read them. So their locals, and the locks that they
// hold, count only if a later sample confirms them.
class Recheck {
 public:
  // Remembers the frames of a running thread from the last sample. `index` is its place in `Dump::threads`.
  void add(const python::Thread& thread, std::uint32_t index);

  // Takes another sample, and removes from the dump the locals and locks that this sample does not confirm.
  Read<void> take(PythonProcess& process, const DumpRequest& request, Dump& dump) &&;

 private:
  struct FirstSample {
    std::uint32_t index;
    std::uint64_t id;
    std::vector<python::LiveFrame> frames;
  };

  IntegerMap<FirstSample> threads_;  // Keyed by the address of the PyThreadState.
};

}  // namespace pystack
