#pragma once

#include <optional>
#include <string_view>

#include "target/host.h"

namespace pystack::cli {

// Parses "10", "2.5s", "500ms", "5m" or "1h". The duration must be above zero and at most ten years.
std::optional<Duration> parse_duration(std::string_view text);

}  // namespace pystack::cli
