#include "libraries/idle.h"

#include <algorithm>
#include <array>

#include "base/source_path.h"

namespace pystack {
namespace {

struct BlockingFunction {
  NamedFunction function;
  Blocking blocking;
};

// Names stand without their class, because code objects have a qualified name only from Python 3.11.
constexpr std::array kBlockingFunctions{
    BlockingFunction{{"join", "threading.py"}, Blocking::Join},
    BlockingFunction{{"_wait_for_tstate_lock", "threading.py"}, Blocking::Join},
    BlockingFunction{{"_shutdown", "threading.py"}, Blocking::Join},
    BlockingFunction{{"wait", "threading.py"}, Blocking::Other},
    BlockingFunction{{"select", "selectors.py"}, Blocking::Other},
    BlockingFunction{{"accept", "socket.py"}, Blocking::Other},
    BlockingFunction{{"_try_wait", "subprocess.py"}, Blocking::Other},
    BlockingFunction{{"_worker", "concurrent/futures/thread.py"}, Blocking::Other},
    BlockingFunction{{"_recv", "multiprocessing/connection.py"}, Blocking::Other},
    BlockingFunction{{"__enter__", "multiprocessing/synchronize.py"}, Blocking::Other},
    BlockingFunction{{"poll", "multiprocessing/popen_fork.py"}, Blocking::Other},
    BlockingFunction{{"_handle_tasks", "multiprocessing/pool.py"}, Blocking::Other},
};

// The main loops of the workers of multiprocessing.Pool and ProcessPoolExecutor, and what both call to get a job.
constexpr std::array kPoolLoops{
    NamedFunction{"worker", "multiprocessing/pool.py"},
    NamedFunction{"_process_worker", "concurrent/futures/process.py"},
};
constexpr NamedFunction kQueueGet{"get", "multiprocessing/queues.py"};

constexpr std::array<std::string_view, 3> kSleepingCalls{"time.sleep(", "sleep(", "signal.pause("};

bool is_standard_function(NamedFunction function, NamedFunction known) {
  return function.name.substr(function.name.rfind('.') + 1) == known.name && is_file(function.file, known.file) &&
         is_in_standard_library(function.file);
}

std::string_view skip_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

}  // namespace

Blocking blocking_in(NamedFunction innermost) {
  for (const auto& [function, blocking] : kBlockingFunctions) {
    if (is_standard_function(innermost, function)) return blocking;
  }
  return Blocking::None;
}

bool fetches_pool_job(NamedFunction caller, NamedFunction callee) {
  return is_standard_function(callee, kQueueGet) &&
         std::any_of(kPoolLoops.begin(), kPoolLoops.end(),
                     [&](NamedFunction loop) { return is_standard_function(caller, loop); });
}

bool only_sleeps(std::string_view line) {
  line = skip_blanks(line);
  if (constexpr std::string_view kLoop = "while "; line.starts_with(kLoop)) {
    // The condition must be a single name or number, which takes no time to test.
    const std::size_t colon = line.find_first_of(":([. ", kLoop.size());
    if (colon == std::string_view::npos || line[colon] != ':') return false;
    line = skip_blanks(line.substr(colon + 1));
  }
  const auto starts_line = [&](std::string_view call) { return line.starts_with(call); };
  if (std::none_of(kSleepingCalls.begin(), kSleepingCalls.end(), starts_line)) return false;
  const std::size_t close = line.find_first_of("()", line.find('(') + 1);
  if (close == std::string_view::npos || line[close] != ')') return false;
  const std::string_view rest = skip_blanks(line.substr(close + 1));
  return rest.empty() || rest.starts_with('#');
}

}  // namespace pystack
