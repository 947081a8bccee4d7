#include "record/stacks/task_source.h"

#include <algorithm>

#include "python/tasks/await_forest.h"
#include "python/tasks/greenlets.h"
#include "python/tasks/task_reader.h"
#include "record/stacks/thread_source.h"

namespace pystack {
namespace {

// The names that asyncio makes up would give each task a stack of its own.
std::string label_of(const python::Task& task) {
  constexpr std::string_view kMadeUp = "Task-";
  if (task.is_greenlet) return "greenlet";
  const bool is_made_up =
      task.name.starts_with(kMadeUp) && task.name.find_first_not_of("0123456789", kMadeUp.size()) == std::string::npos;
  return is_made_up ? "task" : "task " + task.name;
}

}  // namespace

StackId TaskSource::stack_of(StackId root, const std::string& label, std::span<const python::LiveFrame> frames,
                             python::CodeCache& codes) {
  StackTable& stacks = profile_.stacks;
  StackId stack = stacks.push(root, stacks.intern_label(FrameKind::Group, label));
  for (const python::LiveFrame& frame : frames) stack = stacks.push(stack, codes.frame_at(*frame.code, frame.unit));
  return stack;
}

void TaskSource::add_sample(python::Interpreter& interpreter, const python::Thread* thread, StackId stack,
                            bool is_running, std::vector<Sample>& samples) const {
  const Pid tid = thread != nullptr ? thread->tid().value_or(0) : 0;
  if (is_running && process_.target().has_ended(tid)) return;
  samples.push_back({stack, kNoTags, {}, {}, {Subject::Kind::Task, tid, &interpreter, thread, !is_running}});
}

void TaskSource::add_listed(python::Interpreter& interpreter, const std::vector<python::Task>& tasks,
                            std::vector<Sample>& samples) {
  const python::AwaitForest forest(tasks);
  std::vector<StackId> stacks(tasks.size());
  std::vector<bool> has_child(tasks.size());
  for (const std::uint32_t index : forest.order) {
    const std::uint32_t parent = forest.parents[index];
    const bool is_root = parent == python::AwaitForest::kRoot;
    if (!is_root) has_child[parent] = true;
    // An empty stack stands for one that is not known whole.
    if (tasks[index].error != nullptr || tasks[index].lacks_awaiter || (!is_root && stacks[parent] == kEmptyStack))
      continue;
    stacks[index] = stack_of(is_root ? kEmptyStack : stacks[parent], label_of(tasks[index]), tasks[index].frames,
                             interpreter.codes());
  }
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const python::Task& task = tasks[index];
    if (stacks[index] == kEmptyStack) {
      ++profile_.recording.lost_tasks;
    } else if (!has_child[index] || !task.wait || task.wait->kind != WaitKind::Task) {
      add_sample(interpreter, task.thread, stacks[index], task.is_running, samples);
    }
  }
}

// The running greenlet is on no list. Nor is a task that ran when the threads were read, and has ended since.
void TaskSource::add_unlisted(python::Interpreter& interpreter, const std::vector<python::Task>& tasks,
                              std::vector<Sample>& samples) {
  IntegerMap<const python::Task*> telling;  // For each thread: its running task, or else any.
  for (const python::Task& task : tasks) {
    if (task.thread == nullptr) continue;
    const python::Task*& known = telling[task.thread->address()];
    if (known == nullptr || task.is_running) known = &task;
  }
  for (const auto& [address, task] : telling) {
    if (task->is_running || task->thread->quality() == python::Quality::Lost) continue;
    const std::vector<python::LiveFrame> frames = python::live_frames(task->thread->chain().frames());
    const bool is_greenlet = task->is_greenlet;
    const auto first = std::find_if(frames.begin(), frames.end(), [&](const python::LiveFrame& frame) {
      return is_greenlet || frame.code->is_coroutine;
    });
    if (first == frames.end()) continue;
    // What awaited it is no longer known.
    const auto add_marker = [&] {
      return profile_.stacks.push(kEmptyStack, profile_.stacks.intern_label(FrameKind::Marker, "<unknown awaiters>"));
    };
    add_sample(interpreter, task->thread,
               stack_of(task->is_greenlet ? kEmptyStack : add_marker(), task->is_greenlet ? "greenlet" : "task",
                        {first, frames.end()}, interpreter.codes()),
               true, samples);
  }
}

void TaskSource::read_lists() {
  for (const auto& interpreter : process_.runtime().interpreters()) {
    python::TaskList list = interpreter->tasks().read(python::TaskReader::Detail::Stacks);
    if (!std::exchange(has_searched_, true)) interpreter->greenlets().search();
    interpreter->greenlets().update();
    profile_.recording.lost_tasks += list.warnings.size() + list.missed;
    lists_.emplace_back(interpreter.get(), std::move(list));
  }
}

Read<void> TaskSource::read(Instant now, std::vector<Sample>& samples) {
  TRY(read_python_stacks(process_, blocking_, profile_.recording,
                         [&](std::span<const Pid> /*paused*/) { read_lists(); }));
  for (const auto& [interpreter, list] : std::exchange(lists_, {})) {
    add_listed(*interpreter, list.tasks, samples);
    add_unlisted(*interpreter, list.tasks, samples);
  }
  greenlet_search_.run_if_due(clock_, now, [&] {
    for (const auto& interpreter : process_.runtime().interpreters()) interpreter->greenlets().search();
  });
  return {};
}

}  // namespace pystack
