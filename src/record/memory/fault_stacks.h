#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "record/memory/call_paths.h"
#include "record/stacks/native_frames.h"
#include "snapshot/merger.h"
#include "snapshot/python_process.h"
#include "target/fault_sampler.h"

namespace pystack {

// Finds the Python stack at which a page fault happened.
//
// The kernel copies only the registers and the C stack, and by our next tick the thread has moved on. The evaluator's
// registers show its line: see `InstructionFinder`. The callers come from `CallPaths`. Both know only the functions
// that a tick has seen, and a brief one takes a while to be seen. So a sample's clues are read at once, and its stack
// is made as late as possible.
class FaultStacks {
 public:
  struct Clues {
    PythonClues python;
    std::optional<InstructionFinder::Candidates> candidates;  // Empty if the sample shows no frame of the evaluator.
    std::vector<FrameId> native_frames;                       // Those that the line has called, under `--native`.
    bool is_outside_python = false;                           // The whole C stack is known, and has no evaluator.
  };

  struct Found {
    SampleKey key;  // Its stack is empty if nothing is known.
    bool is_rough = false;
  };

  // The target must have a `native_view`. `native_frames` is null unless the stacks are to have those.
  FaultStacks(const PythonProcess& process, Profile& profile, native::Catalog& catalog, NativeFrames* native_frames);

  // Call it before `read` for the faults since the last tick.
  void add_tick(std::span<const Sample> samples);

  // `sample` is of the thread `tid`.
  Clues read(Pid tid, const StackSample& sample);

  Found find(const Clues& clues);

 private:
  struct Ticks {
    SampleKey before;
    SampleKey after;
    const python::Thread* thread = nullptr;  // Valid during the tick `number`.
    std::uint64_t number = 0;
  };

  void train(std::span<const native::NativeFrame* const> evaluators, const python::Thread& thread);
  void read_lines(std::span<const native::NativeFrame* const> evaluators, Clues& clues);
  void read_native_frames(Clues& clues);
  [[nodiscard]] bool finds_lines() const { return 8 * lines_found_ > lines_sought_; }

  Target& target_;
  Profile& profile_;
  NativeFrames* native_frames_;
  PageCache memory_{target_};
  native::CodeMap code_;
  Merger merger_{code_};
  InstructionFinder instructions_{target_};
  CallPaths paths_{profile_, instructions_};
  native::StackCopy copy_;
  native::NativeStack stack_;
  IntegerMap<Ticks> threads_;  // By their id.
  std::uint64_t ticks_ = 0;
  std::uint64_t lines_sought_ = 0;
  std::uint64_t lines_found_ = 0;
};

}  // namespace pystack
