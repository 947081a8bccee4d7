#pragma once

#include <optional>
#include <vector>

#include "python/runtime/interpreter.h"

namespace pystack::python {

// `_Py_AsyncioModuleDebugOffsets`, which `_asyncio` keeps for debuggers from 3.14 on.
struct AsyncioDebug {
  Address task_size, name, awaited_by, is_task, awaited_by_is_set, coroutine, node;
  Address interpreter_size, interpreter_tasks;
  Address thread_size, running_loop, running_task, thread_tasks;
};

// Finds the asyncio tasks of one interpreter. They are in the sets `_all_tasks` or `_scheduled_tasks`, and
// `_eager_tasks`, of `asyncio.tasks`. From 3.14 on, each `TaskObj` is instead in the list `asyncio_tasks_head` of a
// thread state or of the interpreter.
class TaskRegistry {
 public:
  static constexpr std::size_t kMaxTasks = 4 << 20;

  struct Listing {
    std::vector<Address> tasks;  // Some may be done, or may have been freed since.
    bool is_whole = true;
  };

  TaskRegistry(const Interpreter& interpreter, const Objects& objects) : interpreter_(interpreter), objects_(objects) {}

  // The linked lists are followed only until more than `enough` tasks are found.
  Listing list(std::size_t enough = kMaxTasks);

  // Valid after `list`.
  [[nodiscard]] const std::optional<AsyncioDebug>& offsets() const { return offsets_; }

 private:
  void find_modules();
  [[nodiscard]] std::optional<AsyncioDebug> find_offsets() const;
  bool add_set(Address set, bool is_weak, std::vector<Address>& tasks) const;
  bool add_list(Address head, std::size_t enough, std::vector<Address>& tasks) const;

  const Interpreter& interpreter_;
  const Objects& objects_;
  std::uint64_t modules_seen_ = 0;
  Address weak_set_ = 0;
  Address eager_set_ = 0;
  std::optional<AsyncioDebug> offsets_;
};

}  // namespace pystack::python
