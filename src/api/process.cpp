#include "dump/capture/dump.h"
#include "platform/platform.h"
#include "pystack_sample/pystack_sample.h"

namespace pystack_sample {
namespace {

Error::Kind public_kind(pystack::ErrorKind kind) {
  switch (kind) {
    case pystack::ErrorKind::NoSuchProcess: return Error::Kind::NoSuchProcess;
    case pystack::ErrorKind::Denied: return Error::Kind::NotAllowed;
    case pystack::ErrorKind::Unsupported: return Error::Kind::UnsupportedPython;
    default: return Error::Kind::NotPython;
  }
}

template <class T>
T value_or_throw(pystack::Result<T> result) {
  if (!result) throw Error(public_kind(result.error().kind), result.error().message);
  return std::move(*result);
}

std::vector<Frame> public_frames(const pystack::Activity& activity) {
  std::vector<Frame> frames;
  for (const pystack::DumpedFrame& frame : *activity.frames) {
    frames.push_back({frame.kind == pystack::FrameKind::Python ? Frame::Kind::Python : Frame::Kind::Marker,
                      frame.function, frame.file,
                      frame.position.line < 0 ? std::nullopt : std::optional(frame.position.line)});
  }
  return frames;
}

Task public_task(const pystack::Dump& dump, const pystack::DumpedTask& task) {
  Task result{task.id, task.name, std::nullopt, task.running, public_frames(task), {}, task.error};
  if (task.thread) result.thread = dump.threads[*task.thread].tid;
  for (const auto& awaiter : task.awaiters) result.awaited_by.push_back(dump.tasks[awaiter.task].id);
  return result;
}

pystack::Dump dump_of(pystack::PythonProcess& process, Pause pause, pystack::DumpRequest request) {
  request.pause = pause == Pause::Briefly;
  request.waits = false;
  return value_or_throw(pystack::take_dump(process, request));
}

}  // namespace

struct Process::State {
  pystack::StackTable stacks;
  std::unique_ptr<pystack::PythonProcess> process;
};

Process::Process(std::unique_ptr<State> state) : state_(std::move(state)) {}
Process::Process(Process&& other) noexcept = default;
Process& Process::operator=(Process&& other) noexcept = default;
Process::~Process() = default;

Process Process::attach(std::int64_t pid) {
  auto state = std::make_unique<State>();
  const auto tree = pystack::platform::process_tree();
  state->process = value_or_throw(pystack::PythonProcess::attach(*tree, tree->meant_by(pid), state->stacks));
  return Process(std::move(state));
}

std::int64_t Process::pid() const { return state_->process->target().pid(); }

std::string Process::python_version() const { return state_->process->runtime().version().text(); }

std::vector<Thread> Process::stacks(Pause pause) {
  std::vector<Thread> threads;
  for (const pystack::DumpedThread& thread : dump_of(*state_->process, pause, {.tasks = false}).threads) {
    threads.push_back({thread.tid, thread.name, thread.interpreter, thread.running, thread.holds_gil,
                       public_frames(thread), thread.error});
  }
  return threads;
}

std::vector<Task> Process::tasks(Pause pause) {
  const pystack::Dump dump = dump_of(*state_->process, pause, {});
  std::vector<Task> tasks;
  tasks.reserve(dump.tasks.size());
  for (const pystack::DumpedTask& task : dump.tasks) tasks.push_back(public_task(dump, task));
  return tasks;
}

std::vector<RunningTask> Process::running_tasks(Pause pause) {
  // Any asyncio task may be an awaiter, so all are read. The search for greenlets is skipped: it finds only suspended
  // ones, which await nothing.
  const pystack::Dump dump = dump_of(*state_->process, pause, {.greenlets = false});
  std::vector<RunningTask> running;
  for (std::size_t index = 0; index < dump.tasks.size(); ++index) {
    if (!dump.tasks[index].running) continue;
    running.push_back({public_task(dump, dump.tasks[index]), {}});
    std::vector<bool> is_reached(dump.tasks.size());
    is_reached[index] = true;
    std::vector<std::size_t> reached{index};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      for (const auto& awaiter : dump.tasks[reached[next]].awaiters) {
        if (is_reached[awaiter.task]) continue;
        is_reached[awaiter.task] = true;
        reached.push_back(awaiter.task);
        running.back().awaiters.push_back(public_task(dump, dump.tasks[awaiter.task]));
      }
    }
  }
  return running;
}

}  // namespace pystack_sample
