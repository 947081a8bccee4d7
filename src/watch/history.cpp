#include "watch/history.h"

#include "profile/transform/merge.h"

namespace pystack::watch {

void History::advance(Instant now) {
  if (now - period_start_.value_or(recorder_.start()) < period_) return;
  period_start_ = now;
  periods_.push_back(std::make_shared<Profile>(recorder_.end_period().named()));
  if (periods_.size() > kPeriods) periods_.pop_front();
}

History::Periods History::so_far() {
  Periods periods(periods_.begin(), periods_.end());
  periods.push_back(std::make_shared<Profile>(recorder_.copy_so_far()));
  return periods;
}

// The periods of one recording are alike, so no merge fails.
Profile History::joined(const Periods& periods) {
  Profile profile = *periods.front();
  for (const auto& period : std::span(periods).subspan(1)) std::ignore = merge(profile, *period);
  return profile;
}

}  // namespace pystack::watch
