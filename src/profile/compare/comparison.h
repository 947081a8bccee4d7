#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "profile/compare/matcher.h"
#include "profile/compare/verdict.h"

namespace pystack {

// The probability that the true change lies within the margin. The margins of groups hold with it all at once.
constexpr double kConfidence = 0.95;

// The samples that have the same value of each `--group` key, such as those of one test.
struct GroupComparison : Judgement {
  Change total = {};                     // Its part of the whole run. The function is a marker with the group's name.
  std::vector<FunctionId> markers = {};  // Its outermost frames.
  bool is_cause_inside = false;  // The cause is a function, whose figures are of the group. Otherwise it is `total`.
};

struct Comparison : Judgement {
  struct Side {
    // Its weights are means over the runs, in the unit of the measure. Both sides have the same stacks, with the line
    // numbers of the later one. Its recording has the first run's subject, and all losses.
    Profile all_runs;
    std::size_t runs = 0;
    std::uint64_t samples = 0;
    double seconds = 0;  // The time that those samples represent. Zero if a run does not record it.
  };

  Measure measure = Measure::Share;
  std::set<std::string> warnings;  // Of the runs.
  Limit limit;
  double point = 1;  // One percentage point, in the unit of the measure.
  Side before;
  Side after;                           // Only this one has sources.
  std::vector<Change> changes;          // Sorted by growth, largest first.
  std::vector<GroupComparison> groups;  // The worst first.
  bool is_of_first_group = false;       // The verdict and its cause are those of `groups[0]`.

  [[nodiscard]] bool fails_gate() const {
    return verdict >= (limit.is_strict ? DiffVerdict::Inconclusive : DiffVerdict::Regressed);
  }
};

// Compares the runs of one version of a program with those of another.
class Comparer {
 public:
  // The first `markers` frames of each stack name its group.
  explicit Comparer(Measure measure, std::size_t markers = 0) : measure_(measure), markers_(markers) {}

  // Each run must have samples or be of memory, and be of what is measured. A function keeps the name from the first
  // run in which it appears.
  void add_before(const Profile& run) { add(run, before_); }
  void add_after(const Profile& run) { add(run, after_); }

  // Requires at least one run on each side.
  [[nodiscard]] Comparison compare(const Limit& limit) const;

 private:
  class Pass;

  struct Version {
    RunSums all;
    std::map<StackId, RunSums> groups;  // By the stack of their markers, over the runs that have them.
    IntegerMap<Function> originals;     // By their shared id: the functions as this version has them.
    Sources sources;
    Recording recording;
    bool is_timed = true;
    std::set<std::string> warnings;
  };

  void add(const Profile& run, Version& version);

  Measure measure_;
  std::size_t markers_;
  Matcher matcher_;
  Version before_;
  Version after_;
};

}  // namespace pystack
