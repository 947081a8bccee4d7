#pragma once

#include <vector>

#include "profile/profile.h"

namespace pystack {

// Maps runs of a program into one StackTable, even if they were recorded in different folders or from different
// versions of the source. A function matches the known function of the same name with the longest common path suffix;
// failing that, the only known function of that name that the run lacks. The first names seen are kept. Frames keep
// their lines, but functions do not keep their first lines.
class Matcher {
 public:
  // Returns the run's samples, keyed by the stack table shared by all runs so far. Valid until the next call.
  const Profile& match(const Profile& run);

  // By their shared id: the functions of the last run, as it has them. Of namesakes in one file, the first.
  [[nodiscard]] const IntegerMap<Function>& originals() const { return originals_; }

  [[nodiscard]] const StackTable& stacks() const { return shared_.stacks; }

 private:
  std::vector<FunctionId> match_functions(const Profile& run);

  Profile shared_;
  IntegerMap<Function> originals_;
  std::vector<double> shares_;  // Indexed by FunctionId: the sum of its shares over all runs.
};

}  // namespace pystack
