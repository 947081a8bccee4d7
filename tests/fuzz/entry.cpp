// For libFuzzer. PYSTACK_FUZZ names the target.
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "fuzz/targets.h"

namespace pystack::fuzz {
namespace {

// Of CPU time. libFuzzer's own limit counts the time in which a busy machine runs something else.
constexpr itimerval kTimeForInput{{}, {10, 0}};

void give_up(int /*signal*/) {
  constexpr std::string_view kMessage = "ERROR: this input takes too long\n";
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::abort();
}

Targets::mapped_type prepare() {
  Targets targets = kPlainTargets;
  targets.insert({{"offsets", offsets}, {"walk", walk}, {"objects", objects}, {"heap", heap}, {"tasks", tasks}});
  const char* name = std::getenv("PYSTACK_FUZZ");
  const auto target = targets.find(name == nullptr ? "" : name);
  expect(target != targets.end(), "PYSTACK_FUZZ names no target");
  std::signal(SIGPROF, give_up);
  return target->second;
}

void run(Input input) {
  static const auto kTarget = prepare();
  constexpr itimerval kNever{};
  setitimer(ITIMER_PROF, &kTimeForInput, nullptr);
  kTarget(input);
  setitimer(ITIMER_PROF, &kNever, nullptr);
}

}  // namespace
}  // namespace pystack::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  pystack::fuzz::run({data, size});
  return 0;
}
