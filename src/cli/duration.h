#pragma once

#include <optional>
#include <string_view>

#include "target/host.h"

namespace pystack::cli {

// Parses "10", "2.5s", "500ms", "5m" or "1h". The duration must be above zero and at most ten years.
std::optional<Duration> parse_duration(std::string_view text);

// The time from `start` to a moment, which is given as such a duration, as "14:30[:05]", or as "2027-01-04T14:30[:05]".
// The clock is local, or UTC with a final "Z". A time without a date is on the day that puts it nearest to `start`.
std::optional<Duration> parse_moment(std::string_view text, std::chrono::sys_time<Duration> start);

}  // namespace pystack::cli
