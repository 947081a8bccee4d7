#pragma once

#include <functional>

#include "profile/profile.h"
#include "python/tasks/task.h"
#include "snapshot/python_process.h"
#include "target/budget.h"

namespace pystack {

// Gives each task of a process a stack that is rooted in the tasks that await it.
class TaskStacks {
 public:
  TaskStacks(const PythonProcess& process, Profile& profile) : process_(process), profile_(profile) {}

  // `thread` may be null.
  using Count = std::function<void(const python::Interpreter&, const python::Thread* thread, StackId, bool is_running)>;

  // Right after a sample of the threads.
  void read();

  // Of what `read` found. A task that only awaits others is not counted, since its time shows in theirs.
  void count_all(const Clock& clock, Instant now, const Count& count);

 private:
  StackId stack_of(StackId root, const std::string& label, std::span<const python::LiveFrame> frames,
                   python::CodeCache& codes);
  void count_tasks(python::Interpreter& interpreter, const std::vector<python::Task>& tasks, const Count& count);
  void count_unlisted(python::Interpreter& interpreter, const std::vector<python::Task>& tasks, const Count& count);

  const PythonProcess& process_;
  Profile& profile_;
  std::vector<std::pair<python::Interpreter*, python::TaskList>> lists_;
  Budget greenlet_search_{10, std::chrono::milliseconds(20)};
};

}  // namespace pystack
