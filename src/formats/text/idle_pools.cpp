#include "formats/text/idle_pools.h"

#include "libraries/native_pools.h"

namespace pystack {
namespace {

// What the frames of a stack show so far, from the outermost on.
enum class Phase : std::uint8_t { Works, InOpenMp, InSpinLoop, Waits, RunsPython };

Phase after(Phase phase, const Function& function) {
  if (phase == Phase::RunsPython || function.kind == FrameKind::Python || function.name == "<shutdown>") {
    return Phase::RunsPython;
  }
  if (phase == Phase::Waits || function.kind == FrameKind::Marker || function.kind == FrameKind::Group) return phase;
  if (waits_for_work(function.name)) return Phase::Waits;
  if (spins_for_work(function.name)) return Phase::InSpinLoop;
  if (is_openmp_runtime(function.module)) return Phase::InOpenMp;
  return is_c_library(function.module) ? phase : Phase::Works;
}

}  // namespace

std::vector<bool> find_idle_pool_stacks(const Profile& profile) {
  const StackTable& stacks = profile.stacks;
  std::vector<bool> is_idle(stacks.stack_count());
  if (profile.recording.is_timed() && profile.recording.mode != Mode::Wall) return is_idle;
  std::vector<Phase> phases(is_idle.size(), Phase::Works);
  for (StackId stack = 1; stack < phases.size(); ++stack) {
    phases[stack] =
        after(phases[stacks.caller(stack)], stacks.function(stacks.frame(stacks.innermost(stack)).function));
    is_idle[stack] = phases[stack] != Phase::Works && phases[stack] != Phase::RunsPython;
  }
  bool has_others = false;
  profile.for_each([&](SampleKey key, Tally /*tally*/) { has_others = has_others || !is_idle[key.stack]; });
  return has_others ? is_idle : std::vector<bool>(is_idle.size());
}

}  // namespace pystack
