#include "dump/capture/hidden_timers.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/source_path.h"

namespace pystack {

bool may_have_hidden_timer(const PythonProcess& process) {
  constexpr std::array<std::string_view, 4> kNames{"alarm", "setitimer", "SO_RCVTIMEO", "SO_SNDTIMEO"};
  constexpr std::size_t kLongestName = 16;
  constexpr std::size_t kMaxSeen = 1 << 16;
  std::set<Address> seen;  // Code objects and names.
  bool is_named = false;
  process.for_each_thread([&](const python::Interpreter& interpreter, const python::Thread& thread) {
    for (const python::ChainedFrame& frame : thread.chain().frames()) {
      if (is_named || !frame.code || !seen.insert(frame.code->address).second ||
          is_in_library(frame.code->function.file))
        continue;
      const python::Objects& objects = interpreter.objects();
      const auto names = objects.sequence(objects.member(frame.code->address, objects.layout().code.names), kMaxSeen);
      is_named = names && std::ranges::any_of(*names, [&](Address name) {
                   return seen.insert(name).second &&
                          (seen.size() > kMaxSeen ||
                           std::ranges::count(kNames, objects.string(name, kLongestName).value_or("")) > 0);
                 });
    }
  });
  return is_named;
}

}  // namespace pystack
