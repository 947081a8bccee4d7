#pragma once

#include <optional>
#include <vector>

#include "profile/compare/run_sums.h"

namespace pystack {

// From the best to the worst.
enum class DiffVerdict : std::uint8_t { Unchanged, Inconclusive, Regressed };

const char* verdict_name(DiffVerdict verdict);

// The growth that counts as a regression, if it is also beyond the noise.
struct Limit {
  // With a relative limit, a growth must also exceed this many points, or every tiny function would raise alarms.
  static constexpr double kLeastPoints = 1;

  double value = 3;          // In points: percent of the earlier total.
  bool is_relative = false;  // `value` is in percent of the function's own earlier figure.
  bool is_strict = false;    // Not only a regression fails the gate, but an inconclusive verdict too.

  // In the unit of the measure, of which `point` is one point.
  [[nodiscard]] double for_figure(double before, double point) const;
};

struct LineChange {
  int line = 0;  // As numbered in the later version.
  double growth = 0;
};

// One function, with its callees.
struct Change : Difference {
  FunctionId id = 0;
  Function function = {};
  std::size_t depth = 0;               // Of its outermost call.
  double limit = 0;                    // In the unit of the measure.
  std::vector<LineChange> lines = {};  // The largest growth first.
  bool are_lines_guessed = false;      // See `is_guess`.
  bool is_group = false;               // It is the marker of a group.

  // Within a group: how much of a share's growth only comes from the rest of the group having become faster.
  double passive_growth = 0;

  [[nodiscard]] double active_growth() const { return growth() - passive_growth; }
  [[nodiscard]] bool is_regression() const { return active_growth() > limit && active_growth() > margin; }
};

struct Judgement {
  DiffVerdict verdict = DiffVerdict::Unchanged;
  std::optional<Change> cause = {};  // Set for every verdict except `Unchanged`.
};

// `changes` are sorted by growth, largest first. The markers of groups among them do not count.
Judgement judge(const std::vector<Change>& changes);

}  // namespace pystack
