#pragma once

#include <optional>
#include <string_view>

#include "target/host.h"

namespace pystack::cli {

// "10", "2.5s", "500ms", "5m" or "1h": above zero, and up to ten years.
std::optional<Duration> parse_duration(std::string_view text);

}  // namespace pystack::cli
