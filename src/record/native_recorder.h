#pragma once

#include <span>
#include <vector>

#include "profile/profile.h"
#include "snapshot/native_process.h"

namespace pystack {

// The native frames of one recording. While it runs, the profile holds a stand-in for each.
class NativeFrames {
 public:
  NativeFrames(const NativeOptions& options, Profile& profile)
      : options_(options), catalog_(options.fetch_debug_file), profile_(profile) {}

  [[nodiscard]] const NativeOptions& options() const { return options_; }
  [[nodiscard]] native::Catalog& catalog() { return catalog_; }

  FrameId stand_in(NativePlace place);

  // Replaces the stand-ins in the profile, once every recorder is gone, or in a copy of it.
  void name_all(Profile& profile);

 private:
  const NativeOptions& options_;
  native::Catalog catalog_;
  Profile& profile_;
  IntegerMap<FrameId> stand_ins_;
  IntegerMap<NativePlace> places_;  // By their stand-ins.
};

struct NativeSample {
  Pid tid = 0;
  const python::Thread* state = nullptr;  // Null for a thread that has none.
  StackId stack = kEmptyStack;
  python::Quality quality = python::Quality::Whole;
  bool is_missed = false;  // These three are about its native frames.
  bool is_broken = false;
  bool is_scanned = false;
};

// Takes the merged stacks of all the threads of one process.
class NativeRecorder {
 public:
  NativeRecorder(PythonProcess& process, Mode mode, NativeFrames& frames, StackTable& stacks)
      : target_(process.target()),
        mode_(mode),
        frames_(frames),
        stacks_(stacks),
        native_(process, frames.catalog(), frames.options().may_pause) {}

  // The samples of the threads that the mode wants, valid until the next call. Fails as `PythonProcess::sample` does.
  Read<std::span<const NativeSample>> sample();

 private:
  using Members = std::span<const NativeProcess::Member>;

  struct Record {
    NativeSample sample;
    std::uint64_t python_key = 0;  // Of the Python stacks in it.
    std::uint64_t tick = 0;        // The last at which it was found true.
    bool fits_mode = false;
  };

  bool settle(native::Threads::Thread& thread, Record& record);
  NativeSample merge(Pid tid, const native::Threads::Thread* thread, Members members);
  void collect();

  Target& target_;
  Mode mode_;
  NativeFrames& frames_;
  StackTable& stacks_;
  NativeProcess native_;

  std::uint64_t tick_ = 0;
  IntegerMap<Record> records_;   // By the thread's id.
  IntegerMap<FrameId> markers_;  // By the address of the text.
  std::vector<NativeSample> samples_;
};

}  // namespace pystack
