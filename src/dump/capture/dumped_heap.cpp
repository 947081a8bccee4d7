#include <fmt/format.h>

#include "dump/capture/dump.h"

namespace pystack {

void add_heap(PythonProcess& process, Dump& dump) {
  if (process.sample()) dump.heap = python::take_census(process.runtime());
  if (!dump.heap || process.target().was_replaced()) {
    dump.heap.reset();
    dump.warnings.emplace_back("its heap was not read, since the process ended meanwhile");
  } else if (dump.heap->is_cut) {
    dump.warnings.push_back(
        fmt::format("only a part of its heap was read, since the time limit is {} s", python::kTimeForCensus.count()));
  } else if (dump.heap->lacks_unreferenced) {
    dump.warnings.emplace_back(
        "objects that only native code holds may be missing from its heap, since the collector's lists kept changing");
  }
}

}  // namespace pystack
