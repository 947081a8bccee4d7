#pragma once

#include <string>
#include <vector>

#include "base/integer_map.h"
#include "snapshot/python_process.h"

namespace pystack::top {

struct ThreadKey {
  Pid pid = 0;
  Pid tid = 0;

  bool operator==(const ThreadKey&) const = default;
};

// A function or a line, as the target names it.
struct Place {
  std::string name;
  std::string location;  // Empty for a marker.
};

Place place_of(const Function& function, int line);

struct ThreadRow {
  ThreadKey key;
  std::string name;
  double gil_share = 0;
  Place innermost;  // At the last sample.
};

// What the threads did in one interval.
struct Activity {
  std::vector<ThreadRow> threads;
  std::size_t processes = 0;
  double gil_share = 0;  // Of the time, in the mean over the processes.
  bool has_gil = true;   // If not, the shares are of the time spent running Python.
};

// Counts who holds the GIL, whichever threads the mode samples.
class Census {
 public:
  void after_sample(const PythonProcess& process);

  // At the end of an interval: `add` for each process, and then `take`, which begins the next interval.
  void add(const PythonProcess& process, const StackTable& stacks);
  Activity take();

 private:
  IntegerMap<std::uint64_t> samples_;  // By process.
  IntegerMap<std::uint64_t> holds_;    // By process and thread.
  std::uint64_t all_samples_ = 0;
  std::uint64_t all_held_ = 0;
  bool has_gil_ = true;
  Activity activity_;
};

}  // namespace pystack::top
