#include "record/stacks/native_frames.h"

#include "profile/transform/stack_copier.h"

namespace pystack {

FrameId NativeFrames::placeholder(NativePlace place, StackTable& stacks) {
  const auto [entry, is_new] =
      placeholders_.try_emplace(pair_key(place.location, static_cast<std::uint32_t>(place.role)));
  if (is_new) {
    const FunctionId function = stacks.intern(Function{FrameKind::Native, {}, {}, kNoLine});
    entry.value() = stacks.intern(Frame{function, static_cast<int>(placeholders_.size())});
    places_[entry->second] = place;
  }
  return entry->second;
}

Profile NativeFrames::named(const Profile& profile) {
  Profile to;
  to.recording = profile.recording;
  to.tags = profile.tags;
  StackCopier copier(profile.stacks, to.stacks, [&](FrameId id, std::vector<FrameId>& frames) {
    const auto place = places_.find(id);
    if (place == places_.end()) return frames.push_back(copy_frame(profile.stacks, id, to.stacks));
    for (const auto& [function, line] : name_frames(catalog_, place->second, options_.shows_plumbing)) {
      frames.push_back(to.stacks.intern(Frame{to.stacks.intern(function), line}));
    }
  });
  to.copy_samples(profile, [&](SampleKey key) { return SampleKey{key.tags, copier.copy(key.stack)}; });
  return to;
}

}  // namespace pystack
