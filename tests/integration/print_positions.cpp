// usage: print_positions PID < ADDRESSES
// Prints a line for each of those code objects of that process: the position of each of its units, as we decode it.
#include <fmt/format.h>

#include <iostream>

#include "platform/platform.h"
#include "python/code/code.h"
#include "python/runtime/find_runtime.h"

int main(int count, char** arguments) try {
  using namespace pystack;
  const auto target = platform::process_tree()->open(count == 2 ? std::stoll(arguments[1]) : 0).value();
  const python::FoundRuntime runtime = python::find_runtime(*target).value();
  PageCache memory(*target);
  const python::Objects objects(runtime.layout, memory);
  for (Address address = 0; std::cin >> address;) {
    const python::Code code = python::read_code(objects, address).value();
    for (std::size_t unit = 0; unit < code.unit_count(); ++unit) {
      const python::Position at = code.lines.at(unit);
      fmt::print("{},{},{},{} ", at.line, at.end_line, at.column, at.end_column);
    }
    fmt::print("\n");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
