#pragma once

#include <span>
#include <vector>

#include "record/stacks/native_frames.h"
#include "record/stacks/sample_source.h"
#include "snapshot/native_process.h"

namespace pystack {

// One sample for each thread, with its native and its Python frames merged. To unwind a thread has a cost, so
// the threads that `mode` cannot want are left alone, and get no sample.
class NativeSource final : public SampleSource {
 public:
  NativeSource(PythonProcess& process, Mode mode, NativeFrames& frames, StackTable& stacks)
      : target_(process.target()),
        mode_(mode),
        frames_(frames),
        stacks_(stacks),
        native_(process, frames.catalog(), frames.options().pausing, !frames.options().shows_plumbing) {}

  Read<void> read(Instant now, std::vector<Sample>& samples) override;

 private:
  using Members = std::span<const NativeProcess::Member>;

  // The last sample of a thread, which serves again for as long as the thread does not run.
  struct Cached {
    Sample sample;
    std::uint64_t python_key = 0;  // A hash of the Python stacks in it.
    std::uint64_t tick = 0;        // The last at which it was found true.
  };

  static std::uint64_t key_of(Members members);
  Cached& cached_of(const native::Threads::Thread& thread) {
    return cache_[static_cast<std::uint64_t>(thread.status.tid)];
  }
  void list_threads();
  Read<void> read_with_pauses();
  Read<void> read_without_pauses(Instant now);
  void choose_threads();
  bool update(native::Threads::Thread& thread, Cached& cached);
  Sample merge(const native::Threads::Thread* thread, Members members);
  void collect(std::vector<Sample>& samples);

  Target& target_;
  Mode mode_;
  NativeFrames& frames_;
  StackTable& stacks_;
  NativeProcess native_;

  std::uint64_t tick_ = 0;
  IntegerMap<Cached> cache_;     // By the thread's id.
  IntegerMap<FrameId> markers_;  // By the address of the text.
};

}  // namespace pystack
