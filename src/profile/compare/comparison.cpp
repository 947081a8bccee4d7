#include "profile/compare/comparison.h"

#include <algorithm>
#include <cmath>

#include "profile/compare/student.h"
#include "profile/function_totals.h"

namespace pystack {
namespace {

// Callers and callees grow together. Any function with at least this fraction of the largest growth may be the cause.
constexpr double kMostOfGrowth = 0.75;

// Keeps a growth of exactly the limit from exceeding it through rounding error.
constexpr double kRounding = 1e-9;

std::vector<std::size_t> depths_in(const StackTable& stacks) {
  std::vector<std::size_t> of_stacks(stacks.stack_count());
  std::vector<std::size_t> of_functions(stacks.function_count(), SIZE_MAX);
  for (StackId id = 1; id < of_stacks.size(); ++id) {
    of_stacks[id] = of_stacks[stacks.caller(id)] + 1;
    std::size_t& least = of_functions[stacks.frame(stacks.innermost(id)).function];
    least = std::min(least, of_stacks[id]);
  }
  return of_functions;
}

// Among the changes that satisfy `holds` and have at least `kMostOfGrowth` of the largest growth, returns the one with
// the smallest total. This avoids blaming a mere caller, or a helper that the whole program uses.
template <class Holds>
std::optional<Change> likeliest(const std::vector<Change>& changes, Holds holds) {
  const auto largest = std::find_if(changes.begin(), changes.end(), holds);
  if (largest == changes.end()) return std::nullopt;
  auto best = largest;
  for (auto next = largest; next != changes.end() && next->growth() >= kMostOfGrowth * largest->growth(); ++next) {
    if (holds(*next) && std::pair(next->after, best->depth) < std::pair(best->after, next->depth)) best = next;
  }
  return *best;
}

// Kish's effective sample size: uneven weights make a run noisier than its number of samples suggests. Only the mean
// weight of each stack is known, so this is an upper bound.
double effective_samples(const Profile& run) {
  double weights = 0;
  double squares = 0;
  run.for_each([&](SampleKey /*key*/, Tally tally) {
    if (tally.samples == 0) return;
    weights += tally.weight;
    squares += tally.weight * tally.weight / static_cast<double>(tally.samples);
  });
  return squares > 0 ? weights * weights / squares : 1;
}

void judge(Comparison& comparison) {
  std::vector<Change>& changes = comparison.changes;
  const double limit = (comparison.limit + kRounding) * comparison.point;
  for (Change& change : changes) change.is_regression = change.growth() > std::max(limit, change.margin);
  comparison.verdict = Comparison::Verdict::Regressed;
  comparison.cause = likeliest(changes, [](const Change& change) { return change.is_regression; });
  if (comparison.cause) return;

  comparison.verdict = Comparison::Verdict::Inconclusive;
  comparison.cause = likeliest(changes, [&](const Change& change) { return change.growth() > limit; });
  // The result is also inconclusive if the noise exceeds the limit and could hide a growth above it.
  for (const Change& change : changes) {
    const bool may_hide = change.margin > limit && change.growth() + change.margin > limit;
    if (may_hide && !comparison.cause) comparison.cause = change;
  }
  if (!comparison.cause) comparison.verdict = Comparison::Verdict::Unchanged;
}

}  // namespace

const char* verdict_name(Comparison::Verdict verdict) {
  switch (verdict) {
    case Comparison::Verdict::Regressed: return "regressed";
    case Comparison::Verdict::Inconclusive: return "inconclusive";
    case Comparison::Verdict::Unchanged: break;
  }
  return "unchanged";
}

void Comparer::add(const Profile& run, Runs& runs) {
  const Profile& matched = matcher_.match(run);
  const Weight whole = matched.total().weight > 0 ? matched.total().weight : 1;
  const double seconds_per_weight = run.recording.is_timed() ? 1e-9 : 0;
  const double value_per_weight = measure_ == Measure::Time ? seconds_per_weight : 100 / whole;
  const auto add_to = [&](Sums& sums, Weight own, Weight total) {
    const double value = total * value_per_weight;
    sums.values += value;
    sums.squares += value * value;
    sums.own += own * value_per_weight;
    sums.seconds += total * seconds_per_weight;
    sums.shares += total / whole;
  };
  add_to(runs.whole, 0, whole);
  runs.functions.resize(matched.stacks.function_count());
  for (const FunctionTotal& total : function_totals(matched)) {
    add_to(runs.functions[total.function], total.own.weight, total.total.weight);
  }
  runs.stacks.resize(matched.stacks.stack_count());
  matched.for_each([&](SampleKey key, Tally tally) {
    runs.stacks[key.stack] += {tally.samples, tally.weight * value_per_weight};
  });
  runs.samples += run.recording.count_of(matched.total());
  if (!run.recording.amounts) runs.sampling += std::pow(whole * value_per_weight, 2) / effective_samples(matched);
  runs.is_timed = runs.is_timed && run.recording.is_timed();
  runs.recording.hole_seconds += run.recording.hole_seconds;
  if (const double holes = run.recording.hole_seconds, covered = run.recording.covered_seconds;
      holes > 0 && covered > 0) {
    runs.in_holes += whole * value_per_weight * holes / (measure_ == Measure::Time ? covered : covered + holes);
  }
  if (runs.count++ == 0) runs.recording.subject = run.recording.subject;
  runs.recording.mode = run.recording.mode;
  if (run.recording.amounts) runs.recording.amounts = run.recording.amounts;
  for (const Counter& counter : kCounters) runs.recording.*counter.member += run.recording.*counter.member;
}

Comparison::Side Comparer::side_of(const Runs& runs) const {
  Comparison::Side side{{}, runs.count, runs.samples, runs.is_timed ? runs.whole.seconds : 0};
  side.all_runs.recording = runs.recording;
  side.all_runs.stacks = matcher_.stacks();
  for (StackId stack = 1; stack < runs.stacks.size(); ++stack) {
    const Tally& sum = runs.stacks[stack];
    if (!sum.empty()) side.all_runs.add({kNoTags, stack}, {sum.samples, sum.weight / static_cast<double>(runs.count)});
  }
  return side;
}

// The margin comes from a two-sample t-test on the runs. A few runs can agree by luck, and a single run has no
// variance, so the margin is never less than the sampling error alone. Any function may have spent all the
// time of a hole, so that is added.
std::vector<Change> Comparer::changes() const {
  const StackTable& stacks = matcher_.stacks();
  const std::vector<std::size_t> depths = depths_in(stacks);
  const std::size_t degrees = before_.count + after_.count - 2;
  const double student = degrees > 0 ? student_bound(kConfidence, degrees) : 0;
  const double normal = normal_bound(kConfidence);
  const double of_before = before_.in_holes / static_cast<double>(before_.count);
  const double of_after = after_.in_holes / static_cast<double>(after_.count);
  const double in_holes = measure_ == Measure::Time ? std::max(of_before, of_after) : of_before + of_after;

  std::vector<Change> changes;
  for (FunctionId id = 0; id < stacks.function_count(); ++id) {
    Change change{stacks.function(id)};
    double deviations = 0;
    double inverse_counts = 0;
    double sampling = 0;
    const auto mean_of = [&](const Runs& runs, double sign) {
      const Sums sums = id < runs.functions.size() ? runs.functions[id] : Sums{};
      const auto count = static_cast<double>(runs.count);
      // Add two successes and two failures (the "plus four" estimate), so that a rarely sampled function does not get a
      // variance near zero.
      const auto samples = static_cast<double>(runs.samples);
      const double share = std::min((sums.shares / count * samples + 2) / (samples + 4), 1.0);
      deviations += std::max(sums.squares - sums.values * sums.values / count, 0.0);
      inverse_counts += 1 / count;
      sampling += share * (1 - share) * runs.sampling / (count * count);
      change.own_growth += sign * sums.own / count;
      change.growth_in_seconds += sign * sums.seconds / count;
      return sums.values / count;
    };
    change.before = mean_of(before_, -1);
    change.after = mean_of(after_, 1);
    const double pooled = deviations / static_cast<double>(std::max<std::size_t>(degrees, 1));
    change.margin = std::max(student * std::sqrt(pooled * inverse_counts), normal * std::sqrt(sampling)) + in_holes;
    change.depth = depths[id];
    changes.push_back(std::move(change));
  }
  std::stable_sort(changes.begin(), changes.end(), [](const Change& a, const Change& b) {
    return std::pair(a.growth(), a.depth) > std::pair(b.growth(), b.depth);
  });
  return changes;
}

Comparison Comparer::compare(double limit) const {
  Comparison comparison;
  comparison.measure = measure_;
  comparison.limit = limit;
  if (measure_ == Measure::Time) comparison.point = before_.whole.values / static_cast<double>(before_.count) / 100;
  comparison.before = side_of(before_);
  comparison.after = side_of(after_);
  comparison.changes = changes();
  judge(comparison);
  return comparison;
}

}  // namespace pystack
