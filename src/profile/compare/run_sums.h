#pragma once

#include <span>
#include <vector>

#include "profile/profile.h"

namespace pystack {

enum class Measure : std::uint8_t {
  Share,   // In percent of the run's weight.
  Time,    // In seconds.
  Memory,  // In MiB.
};

constexpr const char* measure_name(Measure measure) {
  return measure == Measure::Share ? "share" : measure == Measure::Time ? "time" : "memory";
}

struct SampledStack {
  StackId stack = kEmptyStack;
  Tally tally;
};

// Sums over the runs of one version of a program: of all their samples, or of those of one group.
struct RunSums {
  // Of one function, with its callees. All but the last two are in the unit of the measure.
  struct Part {
    double values = 0;
    double squares = 0;
    double own = 0;
    double seconds = 0;
    double shares = 0;
  };

  Part whole;
  IntegerMap<Part> functions;  // By FunctionId.
  IntegerMap<Part> groups;     // By the stack of their markers.
  IntegerMap<Tally> stacks;    // By StackId, in the unit of the measure.
  std::size_t count = 0;       // Of the runs.
  std::uint64_t samples = 0;
  double sampling = 0;  // The sum of the variances that sampling adds to the runs' values, per p(1 - p).
  double in_holes = 0;  // The sum of what the runs' holes may hide, in the unit of the measure.

  // Adds a run. The first `markers` frames of each stack name its group.
  void add(const StackTable& table, std::span<const SampledStack> run, const Recording& recording, Measure measure,
           std::size_t markers = 0);

  // By FrameId: the mean over the runs, with callees. Recursion counts once.
  [[nodiscard]] IntegerMap<double> frame_means(const StackTable& table) const;
};

// The part of a stack that has only its first `count` frames.
StackId root_of(const StackTable& table, StackId stack, std::size_t count);

// The means over the runs of two versions.
struct Difference {
  double before = 0;
  double after = 0;
  double margin = 0;      // How far `growth` may be off, by noise and holes alone.
  double own_growth = 0;  // The growth excluding callees.
  double growth_in_seconds = 0;

  [[nodiscard]] double growth() const { return after - before; }
  [[nodiscard]] bool is_beyond_noise() const { return growth() > margin || -growth() > margin; }
};

// Each version must have a run.
class TwoSampleTest {
 public:
  // `confidence` is the probability that the true change lies within the margin.
  TwoSampleTest(const RunSums& before, const RunSums& after, Measure measure, double confidence);

  // `parts` is `functions` or `groups`.
  [[nodiscard]] Difference difference(IntegerMap<RunSums::Part> RunSums::*parts, std::uint64_t key) const;

 private:
  const RunSums& before_;
  const RunSums& after_;
  std::size_t degrees_;
  double student_;
  double normal_;
  double in_holes_;
};

}  // namespace pystack
