#include "profile/transform/idle_pools.h"

#include <algorithm>

#include "libraries/native_pools.h"
#include "profile/states.h"
#include "profile/threads.h"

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

// Indexed by StackId.
std::vector<bool> find_idle_stacks(const StackTable& stacks) {
  std::vector<bool> is_idle(stacks.stack_count());
  const auto is_native = [&](FunctionId id) { return stacks.function(id).kind == FrameKind::Native; };
  FunctionId first_native = 0;
  while (first_native < stacks.function_count() && !is_native(first_native)) ++first_native;
  if (first_native == stacks.function_count()) return is_idle;
  std::vector<Phase> phases(is_idle.size(), Phase::Works);
  for (StackId stack = 1; stack < phases.size(); ++stack) {
    phases[stack] =
        after(phases[stacks.caller(stack)], stacks.function(stacks.frame(stacks.innermost(stack)).function));
    is_idle[stack] = phases[stack] != Phase::Works && phases[stack] != Phase::RunsPython;
  }
  return is_idle;
}

TagSetId as_idle(TagTable& tags, TagSetId id) {
  std::vector<Tag> others;
  for (const Tag* tag : tags.tags_of(id)) {
    if (tag->key != kStateTag && !is_thread_tag(tag->key)) others.push_back(*tag);
  }
  id = tags.with(thread_tags_in(tags, id), kStateTag, state_name(State::Idle));
  for (const Tag& tag : others) id = tags.with(id, tag.key, tag.value);
  return id;
}

}  // namespace

Profile with_idle_pools_marked(Profile profile) {
  if (profile.recording.rate > 0 && profile.recording.mode != Mode::Wall) return profile;
  const std::vector<bool> is_idle = find_idle_stacks(profile.stacks);
  if (std::find(is_idle.begin(), is_idle.end(), true) == is_idle.end()) return profile;
  IntegerMap<TagSetId> idle_tags;
  profile.rekey([&](SampleKey key) {
    if (!is_idle[key.stack]) return key;
    const auto [entry, is_new] = idle_tags.try_emplace(key.tags);
    if (is_new) entry.value() = as_idle(profile.tags, key.tags);
    return SampleKey{entry->second, key.stack};
  });
  return profile;
}

}  // namespace pystack
