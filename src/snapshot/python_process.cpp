#include "snapshot/python_process.h"

#include <algorithm>

namespace pystack {

Result<std::unique_ptr<PythonProcess>> PythonProcess::attach(const ProcessTree& tree, Pid pid, StackTable& stacks) {
  TRY_SET(std::unique_ptr<Target> target, tree.open(pid));
  TRY_SET(const python::FoundRuntime found, python::find_runtime(*target));
  return std::make_unique<PythonProcess>(std::move(target), found, stacks);
}

Read<bool> PythonProcess::sample_paused() {
  // The first read loads every code object on every stack. That needs no pause.
  if (runtime_.interpreters().empty()) TRY(sample());
  TRY_SET(std::vector<Pid> own_ids, runtime_.running_threads());
  std::erase(own_ids, 0);
  std::vector<Pid> tids(own_ids.size());
  std::transform(own_ids.begin(), own_ids.end(), tids.begin(), [&](Pid id) { return target_->thread_id(id); });

  Read<void> outcome;
  target_->while_paused(tids, [&](std::span<const Pid> stopped) {
    std::erase_if(own_ids, [&](Pid id) {
      return std::find(stopped.begin(), stopped.end(), target_->thread_id(id)) == stopped.end();
    });
    outcome = runtime_.sample(own_ids);
  });
  TRY(outcome);
  return own_ids.size() == tids.size();
}

IntegerMap<std::string> PythonProcess::thread_names(python::Interpreter& interpreter) const {
  IntegerMap<std::string> names = interpreter.names().read();
  // A program that never imports `threading` has no record of its first thread, which that module would call so.
  for (const python::Interpreter::Member& member : interpreter.members()) {
    if (tid_of(*member.thread) == target_->pid()) names.try_emplace(member.thread->state().ident, "MainThread");
  }
  return names;
}

}  // namespace pystack
