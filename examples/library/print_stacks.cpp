// Prints the stack of each thread of a Python process.
#include <pystack_sample/pystack_sample.h>

#include <cstdlib>
#include <iostream>

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: print_stacks PID\n";
    return 2;
  }
  try {
    auto process = pystack_sample::Process::attach(std::strtoll(arguments[1], nullptr, 10));
    std::cout << "CPython " << process.python_version() << '\n';
    for (const pystack_sample::Thread& thread : process.stacks()) {
      std::cout << thread.name.value_or("(unnamed)") << ' ' << thread.id << '\n';
      for (const pystack_sample::Frame& frame : thread.frames) {
        std::cout << "  " << frame.function << ' ' << frame.file << ':' << frame.line.value_or(0) << '\n';
      }
    }
  } catch (const pystack_sample::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
