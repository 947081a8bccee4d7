#include "profile/compare/verdict.h"

#include <algorithm>
#include <tuple>

#include "base/source_path.h"

namespace pystack {
namespace {

// Callers and callees grow together. Any function with at least this fraction of the largest growth may be the cause.
constexpr double kMostOfGrowth = 0.75;

// A framework, such as a test runner, gathers the noise of all that it calls. So the user's own function needs less.
constexpr double kLeastOfUsers = 1.0 / 3;

// Keeps a growth of exactly the limit from exceeding it through rounding error.
constexpr double kRounding = 1e-9;

// A module, a lambda or a comprehension has no name by which the user knows it.
bool is_users(const Function& function) {
  return function.kind == FrameKind::Python && !is_in_library(function.file) &&
         !is_launcher_or_generated(function.file) && !function.name.ends_with('>');
}

// Among the changes that satisfy `test` and have at least `kMostOfGrowth` of the largest growth, returns the one with
// the smallest total, and one of the user's if there is any. This avoids blaming a mere caller, a helper that the whole
// program uses, or a library that is only asked to do more.
template <class Test>
std::optional<Change> likeliest(const std::vector<Change>& changes, Test test) {
  const auto holds = [&](const Change& change) { return !change.is_group && test(change); };
  const auto largest = std::find_if(changes.begin(), changes.end(), holds);
  if (largest == changes.end()) return std::nullopt;
  const auto users = std::find_if(largest, changes.end(), [&](const Change& change) {
    return holds(change) && is_users(change.function) && change.growth() >= kLeastOfUsers * largest->growth();
  });
  const auto first = users != changes.end() ? users : largest;
  const auto rank = [](const Change& change) {
    return std::tuple(is_users(change.function), -change.after, change.depth);
  };
  auto best = first;
  for (auto next = first; next != changes.end() && next->growth() >= kMostOfGrowth * first->growth(); ++next) {
    if (holds(*next) && rank(*next) > rank(*best)) best = next;
  }
  return *best;
}

}  // namespace

const char* verdict_name(DiffVerdict verdict) {
  switch (verdict) {
    case DiffVerdict::Regressed: return "regressed";
    case DiffVerdict::Inconclusive: return "inconclusive";
    case DiffVerdict::Unchanged: break;
  }
  return "unchanged";
}

double Limit::for_figure(double before, double point) const {
  return (is_relative ? std::max(value / 100 * before, kLeastPoints * point) : value * point) + kRounding * point;
}

Judgement judge(const std::vector<Change>& changes) {
  if (auto cause = likeliest(changes, [](const Change& change) { return change.is_regression(); }))
    return {DiffVerdict::Regressed, std::move(cause)};
  if (auto cause = likeliest(changes, [](const Change& change) { return change.active_growth() > change.limit; }))
    return {DiffVerdict::Inconclusive, std::move(cause)};
  const auto may_hide_growth = [](const Change& change) {
    return change.margin > change.limit && change.active_growth() + change.margin > change.limit;
  };
  auto cause = likeliest(changes, may_hide_growth);
  return {cause ? DiffVerdict::Inconclusive : DiffVerdict::Unchanged, std::move(cause)};
}

}  // namespace pystack
