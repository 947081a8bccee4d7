#include "profile/transform/blame.h"

#include "profile/states.h"
#include "profile/transform/stack_copier.h"

namespace pystack {

void blame_holders(Profile& profile) {
  const std::vector<State> states = states_of(profile);
  StackTable holders;
  StackCopier copier(profile.tags.stacks, holders);
  profile.rekey([&](SampleKey key) -> std::optional<SampleKey> {
    if (!has_holder(states[key.tags])) return std::nullopt;
    const Tag* holder = profile.tags.find(key.tags, kHolderTag);
    if (holder != nullptr && holder->stack != kEmptyStack) return SampleKey{key.tags, copier.copy(holder->stack)};
    return SampleKey{key.tags,
                     holders.push(kEmptyStack, holders.intern_label(FrameKind::Marker, "<holder not known>"))};
  });
  profile.stacks = std::move(holders);
  profile.recording.is_of_holders = true;
}

}  // namespace pystack
