#pragma once

#include <vector>

#include "profile/profile.h"

namespace pystack {

// Maps runs of a program into one StackTable, even if they were recorded in different folders or from different
// versions of the source. A function matches the known function of the same name with the longest common path suffix;
// failing that, the only known function of that name that the run lacks. Line numbers are ignored, and the first names
// seen are kept.
class Matcher {
 public:
  // Returns the run's samples, keyed by the stack table shared by all runs so far. Valid until the next call.
  const Profile& match(const Profile& run);

  [[nodiscard]] const StackTable& stacks() const { return shared_.stacks; }

 private:
  std::vector<FunctionId> match_functions(const Profile& run);

  Profile shared_;
  std::vector<double> shares_;  // Indexed by FunctionId: the sum of its shares over all runs.
};

}  // namespace pystack
