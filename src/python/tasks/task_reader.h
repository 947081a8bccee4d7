#pragma once

#include "python/tasks/registry.h"
#include "python/tasks/task.h"

namespace pystack::python {

// The asyncio tasks of one interpreter, and who awaits whom.
//
// There may be too many to pause the target for. So all are read, then the words that they were read by are read
// again, and those that have changed get another try. Where the last read needed few pages, both copies of those are
// made at once, since a task may live for less time than a walk takes.
class TaskReader {
 public:
  explicit TaskReader(Interpreter& interpreter);
  TaskReader(const TaskReader&) = delete;
  TaskReader& operator=(const TaskReader&) = delete;
  ~TaskReader();

  struct Knowledge;

  enum class Detail : std::uint8_t { Stacks, StacksAndHoldings };

  // A running task has the frames that its thread had at the last sample.
  TaskList read(Detail detail);

  // Whether there may be more than this many, at the cost of listing them.
  bool has_more_than(std::size_t count);

  // A measure of the work so far: the looks at memory that no plan had foreseen.
  [[nodiscard]] std::uint64_t looks() const { return first_copy_.late_views(); }

 private:
  void update_plan(std::vector<Address> pages);

  Interpreter& interpreter_;
  PageCache first_copy_, second_copy_;
  Objects first_objects_, second_objects_;
  Variables variables_;
  TaskRegistry registry_;
  std::unique_ptr<Knowledge> knowledge_;
  std::vector<Address> plan_;  // The pages that recent reads needed.
  bool has_few_ = false;
  std::uint64_t reads_ = 0;
};

}  // namespace pystack::python
