#include "watch/memory_recording.h"

#include <thread>

#include "platform/platform.h"

namespace pystack::watch {
namespace {

class PlainClock final : public Clock {
 public:
  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }

  bool sleep_until(Instant instant) override {
    std::this_thread::sleep_until(instant);
    return true;
  }
};

}  // namespace

std::optional<Profile> record_memory(Pid pid, RecorderOptions options) {
  options.mode = Mode::Memory;
  options.rate = RecorderOptions().rate;
  options.duration = kLengthOfMemoryRecording;
  options.subprocesses = options.tasks = false;
  options.reads_states = options.tells_threads_apart = true;
  options.optional_tags.clear();
  options.on_first_sample = {};
  PlainClock clock;
  const std::unique_ptr<ProcessTree> tree = platform::process_tree();
  Recorder recorder(*tree, clock, std::move(options),
                    [&](Pid id, StackTable& stacks) { return PythonProcess::attach(*tree, id, stacks); });
  if (!recorder.follow_running(pid)) return std::nullopt;
  recorder.run_until(Instant::max());
  return recorder.take().named();
}

}  // namespace pystack::watch
