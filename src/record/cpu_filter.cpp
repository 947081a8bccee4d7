#include "record/cpu_filter.h"

namespace pystack {

void CpuFilter::begin_tick(const PythonProcess& process) {
  std::size_t threads = 0;
  for (const auto& interpreter : process.runtime().interpreters()) threads += interpreter->members().size();
  if (seen_.size() > 2 * threads + kSleepersAskedPerTick) seen_.clear();  // Most of those have ended.
  turns_ = (threads + kSleepersAskedPerTick - 1) / kSleepersAskedPerTick;
  position_ = 0;
  ++tick_;
}

bool CpuFilter::is_running(const PythonProcess& process, const python::Interpreter& interpreter,
                           const python::Thread& thread) {
  Seen& seen = seen_[thread.address()];
  const bool in_turn = (++position_ + tick_) % turns_ == 0;
  if (in_turn || seen.running || seen.stack != thread.stack() || interpreter.runs_python(thread)) {
    seen = {thread.stack(), process.target().is_running(thread.tid().value_or(0))};
  }
  return seen.running;
}

}  // namespace pystack
