#pragma once

#include <optional>
#include <vector>

#include "profile/compare/matcher.h"

namespace pystack {

enum class Measure : std::uint8_t {
  Share,  // In percent of the run's weight.
  Time,   // In seconds.
};

// The probability that the true change lies within the margin.
constexpr double kConfidence = 0.95;

// One function, with its callees. The values are means over the runs.
struct Change {
  Function function;
  double before = 0;
  double after = 0;
  double margin = 0;      // How far `growth` may be off, by noise and holes alone.
  double own_growth = 0;  // The growth excluding its callees.
  double growth_in_seconds = 0;
  std::size_t depth = 0;  // The depth of its outermost call.
  bool is_regression = false;

  [[nodiscard]] double growth() const { return after - before; }
  [[nodiscard]] bool is_beyond_noise() const { return growth() > margin || -growth() > margin; }
};

struct Comparison {
  enum class Verdict : std::uint8_t { Regressed, Unchanged, Inconclusive };

  struct Side {
    // Its weights are means over the runs, in the unit of the measure. Both sides have the same stacks. Its recording
    // has the first run's subject, and all losses.
    Profile all_runs;
    std::size_t runs = 0;
    std::uint64_t samples = 0;
    double seconds = 0;  // The time that those samples represent. Zero if a run does not record it.
  };

  Measure measure = Measure::Share;
  double limit = 0;  // In percentage points of the "before" total.
  double point = 1;  // One percentage point, in the unit of the measure.
  Side before;
  Side after;
  std::vector<Change> changes;  // Sorted by growth, largest first.
  Verdict verdict = Verdict::Unchanged;
  std::optional<Change> cause;  // Set for every verdict except `Unchanged`.
};

const char* verdict_name(Comparison::Verdict verdict);

// Compares the runs of one version of a program with those of another.
class Comparer {
 public:
  explicit Comparer(Measure measure) : measure_(measure) {}

  // Each run must have samples, and with `Measure::Time` must be timed. A function keeps the name from the first run in
  // which it appears.
  void add_before(const Profile& run) { add(run, before_); }
  void add_after(const Profile& run) { add(run, after_); }

  // Requires at least one run on each side. A regression is a growth that exceeds both `limit` percentage points and
  // the noise.
  [[nodiscard]] Comparison compare(double limit) const;

 private:
  // Sums over the runs of one side.
  struct Sums {
    double values = 0;
    double squares = 0;
    double own = 0;
    double seconds = 0;
    double shares = 0;
  };

  struct Runs {
    std::vector<Sums> functions;
    std::vector<Tally> stacks;  // Indexed by StackId, in the unit of the measure.
    std::uint64_t samples = 0;
    Sums whole;
    Recording recording;
    double sampling = 0;  // The sum of the variances that sampling adds to the runs' values, per p(1 - p).
    double in_holes = 0;  // The sum of what the runs' holes may hide, in the unit of the measure.
    std::size_t count = 0;
    bool is_timed = true;
  };

  void add(const Profile& run, Runs& runs);
  [[nodiscard]] Comparison::Side side_of(const Runs& runs) const;
  [[nodiscard]] std::vector<Change> changes() const;

  Measure measure_;
  Matcher matcher_;
  Runs before_;
  Runs after_;
};

}  // namespace pystack
