#pragma once

#include <vector>

#include "profile/profile.h"

namespace pystack {

// Brings runs of a program into one table, although they were made in other folders, or from other versions of its
// source. A function is the one of the same name whose path ends most like its own; failing that, the only one of that
// name that the run lacks. Lines do not count, and the names that came first stand.
class Matcher {
 public:
  // The samples of the run under the stacks of all the runs so far, valid until the next call.
  const Profile& match(const Profile& run);

  [[nodiscard]] const StackTable& stacks() const { return shared_.stacks; }

 private:
  std::vector<FunctionId> match_functions(const Profile& run);

  Profile shared_;
  std::vector<double> shares_;  // By function: the sum of its shares of the runs.
};

}  // namespace pystack
