// usage: compare_unwinders PID COUNT
//
// Pauses the running threads of a process until it has COUNT stacks, and has both libdw and us unwind each. Prints how
// many were equal, how many part where code has no unwind table and ours goes on to the end, and how many differ; those
// go to stderr.
#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <thread>

#include "native/threads.h"
#include "platform/platform.h"

namespace {

using namespace pystack;

using Unwound = std::vector<Address>;

Unwound unwind_with_libdw(Dwfl* session, Pid tid) {
  Unwound stack;
  const auto add = [](Dwfl_Frame* frame, void* addresses) -> int {
    auto& list = *static_cast<std::vector<Address>*>(addresses);
    return dwfl_frame_pc(frame, &list.emplace_back(), nullptr) && list.size() < 10'000 ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  dwfl_getthread_frames(session, static_cast<pid_t>(tid), add, &stack);
  return stack;
}

bool has_table(Dwfl* session, Address address) {
  Dwarf_Addr bias = 0;
  Dwarf_Frame* frame = nullptr;
  Dwarf_CFI* table = dwfl_module_eh_cfi(dwfl_addrmodule(session, address), &bias);
  const bool found = dwarf_cfi_addrframe(table, address - bias, &frame) == 0;
  std::free(frame);
  return found;
}

const char* compare(Dwfl* session, const native::NativeStack& stack, const Unwound& theirs) {
  std::vector<Address> ours;
  ours.reserve(stack.frames.size());
  for (const native::NativeFrame& frame : stack.frames) ours.push_back(frame.pc);
  if (ours == theirs) return "equal";
  // Without a table libdw follows the frame pointer, whether the function keeps one or not.
  const auto parting = std::mismatch(ours.begin(), ours.end(), theirs.begin(), theirs.end()).first;
  // With a link register it gets the next frame or two right all the same.
  const auto first = parting - std::min<std::ptrdiff_t>(parting - ours.begin(), cpu::kHasLinkRegister ? 3 : 1);
  const bool lacks_table = std::any_of(
      first, parting, [&](const Address& pc) { return !has_table(session, pc - (&pc == ours.data() ? 0 : 1)); });
  if (lacks_table && stack.stop == native::Stop::Outermost) return "without_tables";
  fmt::print(stderr, "ours:  {:x}\nlibdw: {:x}\n", fmt::join(ours, " "), fmt::join(theirs, " "));
  return "different";
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  const int pid = std::stoi(arguments[1]);
  const std::unique_ptr<Target> target = platform::process_tree()->open(pid).value();
  const Dwfl_Callbacks callbacks{dwfl_linux_proc_find_elf, dwfl_build_id_find_debuginfo, nullptr, nullptr};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&callbacks), dwfl_end);
  if (dwfl_linux_proc_report(session.get(), pid) != 0 || dwfl_report_end(session.get(), nullptr, nullptr) != 0 ||
      dwfl_linux_proc_attach(session.get(), pid, true) != 0) {
    return 1;
  }

  native::Catalog catalog;
  native::Threads threads(*target, *target->native_view(), catalog, true);
  std::map<std::string, int> outcomes{{"equal", 0}, {"without_tables", 0}, {"different", 0}};
  for (int left = std::stoi(arguments[2]); left > 0 && !target->was_replaced();) {
    std::this_thread::sleep_for(std::chrono::microseconds(300));
    std::map<Pid, Unwound> theirs;
    threads.begin(false);
    target->while_paused([&] { return threads.plan(1 + static_cast<std::size_t>(left) % 4); },
                         [&](std::span<const Pid> stopped) {
                           threads.copy(stopped);
                           for (const Pid tid : stopped) theirs[tid] = unwind_with_libdw(session.get(), tid);
                         });
    threads.unwind();
    for (const auto& [tid, stack] : theirs) {
      const native::Threads::Thread& thread = *threads.find(tid);
      if (thread.state != native::Threads::State::Fresh || left == 0) continue;
      ++outcomes[compare(session.get(), thread.stack, stack)];
      --left;
    }
  }
  for (const auto& [outcome, times] : outcomes) fmt::print("{} {}\n", outcome, times);
  return 0;
} catch (const std::exception&) {
  return 1;
}
