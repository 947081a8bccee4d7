// Prints what the public library says of a process's tasks.
#include <pystack_sample/pystack_sample.h>

#include <cstdlib>
#include <iostream>

namespace {

void print(const char* role, const pystack_sample::Task& task) {
  std::cout << role << ' ' << task.name << ' ' << task.id << ' ' << task.thread.value_or(0);
  for (const pystack_sample::Frame& frame : task.frames) std::cout << ' ' << frame.function;
  for (const std::uint64_t awaiter : task.awaited_by) std::cout << ' ' << awaiter;
  std::cout << '\n';
}

}  // namespace

int main(int count, char** arguments) {
  try {
    auto process = pystack_sample::Process::attach(count > 1 ? std::strtoll(arguments[1], nullptr, 10) : 0);
    for (const pystack_sample::Task& task : process.tasks()) print("task", task);
    for (const pystack_sample::RunningTask& running : process.running_tasks(pystack_sample::Pause::Briefly)) {
      print("running", running.task);
      for (const pystack_sample::Task& awaiter : running.awaiters) print("awaiter", awaiter);
    }
  } catch (const pystack_sample::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
