#pragma once

#include <optional>
#include <vector>

#include "profile/compare/matcher.h"

namespace pystack {

enum class Measure : std::uint8_t {
  Share,  // In percent of the run's weight.
  Time,   // In seconds.
};

// The probability that a margin holds the true change.
constexpr double kConfidence = 0.95;

// One function, with its callees. The values are means over the runs.
struct Change {
  Function function;
  double before = 0;
  double after = 0;
  double margin = 0;      // How far `growth` may be off, by noise alone.
  double own_growth = 0;  // Without its callees.
  double growth_in_seconds = 0;
  std::size_t depth = 0;  // Of its outermost call.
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
    double seconds = 0;  // For which all those stand. Zero if a run does not say.
  };

  Measure measure = Measure::Share;
  double limit = 0;  // In points of the earlier total.
  double point = 1;  // One of those, in the unit of the measure.
  Side before;
  Side after;
  std::vector<Change> changes;  // By falling growth.
  Verdict verdict = Verdict::Unchanged;
  std::optional<Change> cause;  // Of any verdict but `Unchanged`.
};

const char* verdict_name(Comparison::Verdict verdict);

// Compares the runs of one version of a program with those of another.
class Comparer {
 public:
  explicit Comparer(Measure measure) : measure_(measure) {}

  // Each must hold samples, and under `Measure::Time` tell their time. Functions keep the names that came first.
  void add_before(const Profile& run) { add(run, before_); }
  void add_after(const Profile& run) { add(run, after_); }

  // After one run a side or more. A regression is a growth of more than `limit` points, and than the noise.
  [[nodiscard]] Comparison compare(double limit) const;

 private:
  // Over the runs of one side.
  struct Sums {
    double values = 0;
    double squares = 0;
    double own = 0;
    double seconds = 0;
    double shares = 0;
  };

  struct Runs {
    std::vector<Sums> functions;
    std::vector<Tally> stacks;  // By StackId, in the unit of the measure.
    std::uint64_t samples = 0;
    Sums whole;
    Recording recording;
    double sampling = 0;  // The sum of the variances that sampling adds to the runs' values, per p(1 - p).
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
