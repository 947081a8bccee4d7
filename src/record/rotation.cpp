#include "record/rotation.h"

#include <algorithm>

namespace pystack {
namespace {

using namespace std::chrono_literals;

// For the progress line, and to notice SIGUSR1.
constexpr Duration kLookPeriod = 200ms;
constexpr Duration kRetryPeriod = 10ms;

}  // namespace

// While the last write is not done, the samples stay where they are: a period grows longer, and none is dropped.
void Rotation::run() {
  Instant period_end = period_ ? recorder_.start() + *period_ : Instant::max();
  bool is_due = false;
  while (recorder_.run_until(std::min(supervisor_.now() + (is_due ? kRetryPeriod : kLookPeriod), period_end))) {
    const Instant now = supervisor_.now();
    is_due = supervisor_.take_request_to_write() || is_due || now >= period_end;
    if (period_ && now >= period_end) period_end += ((now - period_end) / *period_ + 1) * *period_;
    if (is_due && (!writing_.valid() || writing_.wait_for(0s) == std::future_status::ready)) {
      is_due = false;
      begin_write();
    } else {
      hooks_.show_progress(now);
    }
  }
}

void Rotation::begin_write() {
  wait_for_write();
  if (!hooks_.may_write()) return;
  const auto taken = std::make_shared<TakenProfile>();
  if (period_) {
    *taken = recorder_.end_period();
  } else {
    supervisor_.run_interruptibly([&] { taken->profile = recorder_.copy_so_far(); });
  }
  writing_ = platform::run_in_background([this, taken] { hooks_.write(std::move(*taken)); });
}

void Rotation::wait_for_write() {
  if (writing_.valid()) writing_.get();
}

}  // namespace pystack
