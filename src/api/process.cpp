#include "platform/platform.h"
#include "pystack_sample/pystack_sample.h"
#include "snapshot/dump.h"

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

Thread public_thread(pystack::DumpedThread thread) {
  Thread result{thread.tid, std::move(thread.name), thread.interpreter, thread.running, thread.holds_gil,
                {},         std::move(thread.error)};
  for (pystack::DumpedFrame& frame : thread.frames) {
    result.frames.push_back({frame.kind == pystack::FrameKind::Python ? Frame::Kind::Python : Frame::Kind::Marker,
                             std::move(frame.function), std::move(frame.file),
                             frame.position.line < 0 ? std::nullopt : std::optional(frame.position.line)});
  }
  return result;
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
  state->process =
      value_or_throw(pystack::PythonProcess::attach(*pystack::platform::process_tree(), pid, state->stacks));
  return Process(std::move(state));
}

std::int64_t Process::pid() const { return state_->process->target().pid(); }

std::string Process::python_version() const { return state_->process->runtime().version().text(); }

std::vector<Thread> Process::stacks(Pause pause) {
  pystack::Dump dump = value_or_throw(pystack::take_dump(*state_->process, pause == Pause::Briefly));
  std::vector<Thread> threads;
  threads.reserve(dump.threads.size());
  for (pystack::DumpedThread& thread : dump.threads) threads.push_back(public_thread(std::move(thread)));
  return threads;
}

}  // namespace pystack_sample
