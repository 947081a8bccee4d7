#include "snapshot/python_process.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/source_path.h"
#include "snapshot/known_runtimes.h"

namespace pystack {
namespace {

bool began_in_threading(const python::FrameChain& chain) {
  const auto outermost = std::find_if(chain.frames().begin(), chain.frames().end(),
                                      [](const python::ChainedFrame& frame) { return frame.shown; });
  return outermost != chain.frames().end() && outermost->code->function.name.ends_with("_bootstrap") &&
         is_file(outermost->code->function.file, "threading.py");
}

}  // namespace

using std::chrono::steady_clock;

Result<std::unique_ptr<PythonProcess>> PythonProcess::attach(const ProcessTree& tree, Pid pid, StackTable& stacks,
                                                             KnownRuntimes* known) {
  TRY_SET(std::unique_ptr<Target> target, tree.open(pid));
  TRY_SET(const python::FoundRuntime found, known != nullptr ? known->find(*target) : python::find_runtime(*target));
  return std::make_unique<PythonProcess>(std::move(target), found, stacks);
}

Result<void> PythonProcess::check_unwindable() const {
  if (target_->native_view() != nullptr) return {};
  return fail(ErrorKind::Unsupported,
              fmt::format("process {} runs the code of another CPU, as under Rosetta, so its native frames cannot be "
                          "read. Leave out --native, or use a Python for this CPU.",
                          target_->pid()));
}

Read<bool> PythonProcess::sample_paused(const Target::PausedAction& before_resuming) {
  // The first read loads every code object on every stack. That needs no pause.
  if (runtime_.interpreters().empty()) TRY(sample());
  Read<std::vector<Pid>> chosen;
  Read<bool> outcome;
  target_->while_paused(
      [&] { return (chosen = runtime_.running_threads(steady_clock::now())).value_or(std::vector<Pid>()); },
      [&](std::span<const Pid> stopped) {
        const Read<void> sampled = runtime_.sample(steady_clock::now(), stopped);
        if (sampled && before_resuming) before_resuming(stopped);
        outcome = sampled ? Read<bool>(chosen && stopped.size() == chosen->size()) : fail(sampled.error());
      });
  return outcome;
}

// A main thread that has frames and company is only waiting for the other threads, which may go on for hours.
bool PythonProcess::is_tearing_down() const {
  if (runtime_.interpreters().empty()) return true;
  const python::Interpreter& main = *runtime_.interpreters().back();
  const python::Thread* first = main.first_thread();
  if (first == nullptr) return main.members().empty();
  return first->is_shutting_down() && (first->unmarked_stack() == kEmptyStack || main.members().size() == 1);
}

IntegerMap<std::string> PythonProcess::thread_names(python::Interpreter& interpreter) const {
  IntegerMap<std::string> names = interpreter.names().read();
  // We call the first thread "MainThread", as `threading` would, in two cases where that module does not: the program
  // never imported it, or the process was forked from another thread, whose `Thread` object the child has inherited.
  const Pid first = target_->main_thread();
  for (const python::Interpreter::Member& member : interpreter.members()) {
    if (member.thread->tid() != first) continue;
    const std::uint64_t ident = member.thread->state().ident;
    if (!names.contains(ident) || (first != 0 && began_in_threading(member.thread->chain())))
      names[ident] = "MainThread";
  }
  return names;
}

}  // namespace pystack
