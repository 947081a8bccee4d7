#pragma once

#include <array>
#include <optional>
#include <random>
#include <vector>

#include "profile/profile.h"
#include "record/sample.h"
#include "snapshot/instruction_finder.h"

namespace pystack {

// What a sample of the C stack shows of the Python one.
struct PythonClues {
  static constexpr std::size_t kOuterLevels = 6;
  using Lines = std::array<std::uint64_t, kOuterLevels>;

  InstructionFinder::CodeNumber code = 0;  // Of the innermost frame. 0 if it is not known.
  int line = kNoLine;
  Lines outer_lines{};  // Where the evaluators around that one stand, from the inside out. 0 if not known.
  native::SavedRegisters registers{};  // Of the innermost evaluator. One mostly holds the address of its frame.

  // The same thread at the ticks around the sample.
  SampleKey before;
  SampleKey after;
};

// The ways by which ticks have seen each function called. With them, it makes a whole stack out of `PythonClues`.
class CallPaths {
 public:
  static constexpr std::size_t kMaxPathsOfFunction = 64;  // A further one replaces the one seen longest ago.
  static constexpr std::size_t kMaxTagSetsOfPath = 64;    // A further one replaces the rarest.
  static constexpr std::size_t kMaxFramesOfTick = 256;    // From the innermost on.

  CallPaths(Profile& profile, InstructionFinder& instructions) : profile_(profile), instructions_(instructions) {}

  void learn(const Sample& sample);

  // Whether the registers or the ticks around the sample agree with a known path.
  [[nodiscard]] bool confirms(const PythonClues& clues) const;

  // A marker stands for callers that the clues leave open. The function must have been learnt.
  SampleKey key_for(const PythonClues& clues);

 private:
  static constexpr std::uint32_t kAnyOffset = UINT32_MAX;

  struct Path {
    StackId caller = kEmptyStack;
    std::uint64_t last_seen = 0;
    PythonClues::Lines outer_lines{};
    // Of the frame in its page. A data stack begins at a page, so this depends on the callers and not on the thread.
    std::uint32_t frame_offset = kAnyOffset;

    // How often it was the innermost with each set of tags, leaving out those of the thread.
    std::vector<std::pair<TagSetId, std::uint64_t>> sightings{};
    bool is_in_request = false;
  };

  struct Callee {
    FunctionId function = 0;
    std::vector<Path> paths;
  };

  static bool has_frame_of(const Path& path, const PythonClues& clues);
  std::vector<const Path*> paths_for(const Callee& callee, const PythonClues& clues);
  [[nodiscard]] StackId common_caller(StackId a, StackId b) const;
  [[nodiscard]] bool is_in_call(StackId stack, StackId caller, FunctionId function) const;
  [[nodiscard]] bool is_in_caller(const PythonClues& clues, const Path& path) const;
  void add_sighting(Path& path, TagSetId tags) const;
  TagSetId without_thread(TagSetId tags);
  TagSetId tags_of(const Path& path, FunctionId function, const PythonClues& clues);

  Profile& profile_;
  InstructionFinder& instructions_;
  IntegerMap<Callee> callees_;  // By the number of their code.
  IntegerMap<TagSetId> threadless_;
  std::minstd_rand random_{std::random_device()()};
  std::uint64_t ticks_ = 0;
  std::uint64_t offsets_tried_ = 0;  // How often `paths_for` has looked for a frame in the registers,
  std::uint64_t offsets_found_ = 0;  // and how often one was there.
};

}  // namespace pystack
