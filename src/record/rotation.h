#pragma once

#include <functional>
#include <future>
#include <optional>

#include "platform/platform.h"
#include "record/recorder.h"

namespace pystack {

// Runs a recorder to its end, and has its profile written on the way: at the end of each period, and when the user
// asks. Writing takes place on another thread, so that sampling goes on.
class Rotation {
 public:
  struct Hooks {
    // On that other thread, and never twice at once. With a period it gets that period's samples; without, all so far.
    std::function<void(TakenProfile)> write;

    // Before a write. It may refuse, as when there is nothing to write.
    std::function<bool()> may_write;

    // About five times a second.
    std::function<void(Instant now)> show_progress;
  };

  Rotation(Recorder& recorder, platform::Supervisor& supervisor, std::optional<Duration> period, Hooks hooks)
      : recorder_(recorder), supervisor_(supervisor), period_(period), hooks_(std::move(hooks)) {}

  // Returns when the recording is over. The last samples are still in the recorder.
  void run();

  void wait_for_write();

 private:
  void begin_write();

  Recorder& recorder_;
  platform::Supervisor& supervisor_;
  std::optional<Duration> period_;
  Hooks hooks_;
  std::future<void> writing_;
};

}  // namespace pystack
