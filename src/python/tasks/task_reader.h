#pragma once

#include "python/tasks/registry.h"
#include "python/tasks/task.h"

namespace pystack::python {

// The asyncio tasks of one interpreter, and who awaits whom.
//
// There may be too many tasks to pause the target for. So all are read while it runs, and then the words in their
// `ReadSet` are read again. A task whose words have changed gets another round. If the last call needed only a few
// pages, both copies of those pages are made up front, because a task may live for less time than a walk takes.
class TaskReader {
 public:
  explicit TaskReader(Interpreter& interpreter);
  TaskReader(const TaskReader&) = delete;
  TaskReader& operator=(const TaskReader&) = delete;
  ~TaskReader();

  struct Caches;

  enum class Detail : std::uint8_t { Stacks, StacksAndHoldings };

  // A running task has the frames that its thread had at the last sample.
  TaskList read(Detail detail);

  // Whether there may be more than `count` tasks. It lists them, but does not read them.
  bool has_more_than(std::size_t count);

  // A measure of the work so far: the accesses to pages that were not copied up front.
  [[nodiscard]] std::uint64_t looks() const { return first_copy_.late_views(); }

 private:
  void update_plan(std::vector<Address> pages);

  Interpreter& interpreter_;
  PageCache first_copy_, second_copy_;
  Objects first_objects_, second_objects_;
  Variables variables_;
  TaskRegistry registry_;
  std::unique_ptr<Caches> caches_;
  std::vector<Address> plan_;  // The pages that recent reads needed.
  bool has_few_ = false;
  std::uint64_t reads_ = 0;
};

}  // namespace pystack::python
