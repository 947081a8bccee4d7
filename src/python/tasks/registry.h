#pragma once

#include <optional>
#include <vector>

#include "python/runtime/interpreter.h"

namespace pystack::python {

// The table of offsets that `_asyncio` keeps for debuggers, in the versions that have one.
struct AsyncioDebug {
  Address task_size, name, awaited_by, is_task, awaited_by_is_set, coroutine, node;
  Address interpreter_size, interpreter_tasks;
  Address thread_size, running_loop, running_task, thread_tasks;
};

// Where one interpreter keeps its asyncio tasks: in the sets of `asyncio.tasks` and, with `AsyncioDebug`, in lists.
class TaskRegistry {
 public:
  static constexpr std::size_t kMaxTasks = 4 << 20;

  struct Listing {
    std::vector<Address> tasks;  // Some may be done, or by now be no tasks at all.
    bool is_whole = true;
  };

  TaskRegistry(const Interpreter& interpreter, const Objects& objects) : interpreter_(interpreter), objects_(objects) {}

  // Its lists are followed only until there are more than `enough`.
  Listing list(std::size_t enough = kMaxTasks);

  // After `list`.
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
