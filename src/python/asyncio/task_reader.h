#pragma once

#include "python/asyncio/registry.h"
#include "python/task.h"

namespace pystack::python {

// The asyncio tasks of one interpreter, and who awaits whom.
//
// There may be too many to pause the target for. So all are read, then the words that they were read by are read
// again, and those that have changed get another try.
class TaskReader {
 public:
  explicit TaskReader(Interpreter& interpreter)
      : interpreter_(interpreter), variables_(interpreter.objects(), interpreter.codes()), registry_(interpreter) {}

  enum class Detail : std::uint8_t { Stacks, StacksAndHoldings };

  // A running task has the frames that its thread had at the last sample.
  TaskList read(Detail detail);

  // Whether there may be more than this many, at the cost of listing them.
  bool has_more_than(std::size_t count) { return registry_.list().tasks.size() > count; }

 private:
  Interpreter& interpreter_;
  Variables variables_;
  TaskRegistry registry_;
};

}  // namespace pystack::python
