#include "profile/compare/run_sums.h"

#include <algorithm>
#include <cmath>

#include "profile/compare/student.h"

namespace pystack {
namespace {

// A stack adds to the total only once, however often it has the key.
struct Totals {
  Weight own = 0;
  Weight total = 0;
  StackId last = kEmptyStack;

  void add(StackId stack, Weight weight) {
    if (std::exchange(last, stack) != stack) total += weight;
  }
};

// Kish's effective sample size: uneven weights make a run noisier than its number of samples suggests. Only the mean
// weight of each stack is known, so this is an upper bound.
double effective_samples(std::span<const SampledStack> run) {
  double weights = 0;
  double squares = 0;
  for (const auto& [stack, tally] : run) {
    if (tally.samples == 0) continue;
    weights += tally.weight;
    squares += tally.weight * tally.weight / static_cast<double>(tally.samples);
  }
  return squares > 0 ? weights * weights / squares : 1;
}

double holes_in_margin(const RunSums& before, const RunSums& after, Measure measure) {
  const double of_before = before.in_holes / static_cast<double>(before.count);
  const double of_after = after.in_holes / static_cast<double>(after.count);
  return measure == Measure::Time ? std::max(of_before, of_after) : of_before + of_after;
}

}  // namespace

StackId root_of(const StackTable& table, StackId stack, std::size_t count) {
  StackId root = stack;
  for (; stack != kEmptyStack; stack = table.caller(stack)) {
    if (count == 0) {
      root = table.caller(root);
    } else {
      --count;
    }
  }
  return root;
}

void RunSums::add(const StackTable& table, std::span<const SampledStack> run, const Recording& recording,
                  Measure measure, std::size_t markers) {
  Tally all;
  IntegerMap<Totals> of_functions;
  IntegerMap<Weight> of_groups;
  for (const auto& [stack, tally] : run) {
    all += tally;
    of_functions[table.frame(table.innermost(stack)).function].own += tally.weight;
    for (StackId next = stack; next != kEmptyStack; next = table.caller(next))
      of_functions[table.frame(table.innermost(next)).function].add(stack, tally.weight);
    if (markers > 0) of_groups[root_of(table, stack, markers)] += tally.weight;
  }

  const Weight weight = all.weight > 0 ? all.weight : 1;
  const double seconds_per_weight = recording.is_timed() ? 1e-9 : 0;
  const double value_per_weight = measure == Measure::Time     ? seconds_per_weight
                                  : measure == Measure::Memory ? 1.0 / (1 << 20)
                                                               : 100 / weight;
  const auto add_to = [&](Part& part, Weight own, Weight total) {
    const double value = total * value_per_weight;
    part.values += value;
    part.squares += value * value;
    part.own += own * value_per_weight;
    part.seconds += total * seconds_per_weight;
    part.shares += total / weight;
  };
  add_to(whole, 0, weight);
  for (const auto& [function, totals] : of_functions) add_to(functions[function], totals.own, totals.total);
  for (const auto& [root, total] : of_groups) add_to(groups[root], 0, total);
  for (const auto& [stack, tally] : run) stacks[stack] += {tally.samples, tally.weight * value_per_weight};

  ++count;
  samples += recording.count_of(all);
  if (!recording.amounts) sampling += std::pow(weight * value_per_weight, 2) / effective_samples(run);
  if (const double holes = recording.hole_seconds, covered = recording.covered_seconds; holes > 0 && covered > 0)
    in_holes += weight * value_per_weight * holes / (measure == Measure::Share ? covered + holes : covered);
}

IntegerMap<double> RunSums::frame_means(const StackTable& table) const {
  IntegerMap<Totals> totals;
  for (const auto& [key, tally] : stacks) {
    const auto stack = static_cast<StackId>(key);
    for (StackId next = stack; next != kEmptyStack; next = table.caller(next))
      totals[table.innermost(next)].add(stack, tally.weight);
  }
  IntegerMap<double> means(2 * totals.size());
  for (const auto& [frame, sum] : totals) means[frame] = sum.total / static_cast<double>(count);
  return means;
}

TwoSampleTest::TwoSampleTest(const RunSums& before, const RunSums& after, Measure measure, double confidence)
    : before_(before),
      after_(after),
      degrees_(before.count + after.count - 2),
      student_(degrees_ > 0 ? student_bound(confidence, degrees_) : 0),
      normal_(normal_bound(confidence)),
      in_holes_(holes_in_margin(before, after, measure)) {}

// The margin comes from a t-test on the runs. A few runs can agree by luck, and a single run has no variance, so the
// margin is never less than the sampling error alone. Any function may have spent all the time of a hole, so that is
// added.
Difference TwoSampleTest::difference(IntegerMap<RunSums::Part> RunSums::*parts, std::uint64_t key) const {
  Difference difference;
  double deviations = 0;
  double inverse_counts = 0;
  double sampling = 0;
  const auto mean_of = [&](const RunSums& runs, double sign) {
    const auto found = (runs.*parts).find(key);
    const RunSums::Part part = found == (runs.*parts).end() ? RunSums::Part{} : found->second;
    const auto count = static_cast<double>(runs.count);
    // Add two successes and two failures (the "plus four" estimate), so that a rarely sampled function does not get a
    // variance near zero.
    const auto samples = static_cast<double>(runs.samples);
    const double share = std::min((part.shares / count * samples + 2) / (samples + 4), 1.0);
    deviations += std::max(part.squares - part.values * part.values / count, 0.0);
    inverse_counts += 1 / count;
    sampling += share * (1 - share) * runs.sampling / (count * count);
    difference.own_growth += sign * part.own / count;
    difference.growth_in_seconds += sign * part.seconds / count;
    return part.values / count;
  };
  difference.before = mean_of(before_, -1);
  difference.after = mean_of(after_, 1);
  const double pooled = deviations / static_cast<double>(std::max<std::size_t>(degrees_, 1));
  difference.margin =
      std::max(student_ * std::sqrt(pooled * inverse_counts), normal_ * std::sqrt(sampling)) + in_holes_;
  return difference;
}

}  // namespace pystack
