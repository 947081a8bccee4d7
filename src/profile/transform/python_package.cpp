#include "profile/transform/python_package.h"

#include "base/source_path.h"

namespace pystack {

Profile without_python_package(Profile profile) {
  StackTable& stacks = profile.stacks;
  enum class Role : std::uint8_t { None, DrivesSampler, RunsCell };
  std::vector<Role> roles(stacks.function_count());
  for (FunctionId id = 0; id < roles.size(); ++id) {
    if (is_file(stacks.function(id).file, "pystack_sample/_recording.py")) roles[id] = Role::DrivesSampler;
    if (is_file(stacks.function(id).file, "pystack_sample/_magic.py")) roles[id] = Role::RunsCell;
  }
  // Indexed by StackId. Nullopt for a stack that is dropped.
  std::vector<std::optional<StackId>> kept(stacks.stack_count(), kEmptyStack);
  for (StackId id = 1; id < kept.size(); ++id) {
    const Role role = roles[stacks.frame(stacks.innermost(id)).function];
    const std::optional<StackId> caller = kept[stacks.caller(id)];
    if (role == Role::DrivesSampler || !caller) {
      kept[id].reset();
    } else if (role == Role::None) {
      kept[id] = stacks.push(*caller, stacks.innermost(id));
    }
  }
  profile.rekey([&](SampleKey key) {
    const StackId stack = kept[key.stack].value_or(kEmptyStack);
    return stack == kEmptyStack ? std::nullopt : std::optional(SampleKey{key.tags, stack});
  });
  return profile;
}

}  // namespace pystack
