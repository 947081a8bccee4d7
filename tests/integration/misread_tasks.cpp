// usage: misread_tasks PID < ADDRESSES
// For each of those words, reads the tasks of a process that stands still, but meets a zero there the first time, as
// if the object had been freed and made anew meanwhile. Prints a line of what was found: "task<awaiter" for each edge.
#include <fmt/format.h>

#include <iostream>
#include <set>

#include "fuzz/damaged_process.h"
#include "platform/platform.h"
#include "python/tasks/task_reader.h"
#include "snapshot/python_process.h"

int main(int count, char** arguments) try {
  using namespace pystack;
  fuzz::Original original(platform::process_tree()->open(count == 2 ? std::stoll(arguments[1]) : 0).value());
  auto target = std::make_unique<fuzz::DamagedProcess>(original, std::span<const std::byte>());
  fuzz::DamagedProcess& damaged = *target;
  StackTable stacks;
  PythonProcess process(std::move(target), python::find_runtime(original.process()).value(), stacks);
  for (Address address = 0; std::cin >> address;) {
    if (!process.sample()) throw std::runtime_error("the process cannot be read");
    damaged.misread_once(address);
    const std::vector<python::Task> tasks =
        process.runtime().interpreters().front()->tasks().read(python::TaskReader::Detail::Stacks).tasks;
    std::set<std::string> edges;
    for (const python::Task& task : tasks) {
      for (const python::Awaiter& awaiter : task.awaiters) edges.insert(task.name + "<" + tasks[awaiter.task].name);
    }
    fmt::print("{}\n", fmt::join(edges, " "));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
