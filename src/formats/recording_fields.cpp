#include "formats/recording_fields.h"

#include <fmt/format.h>

#include "base/text.h"
#include "formats/pprof/schema.h"

namespace pystack {

std::vector<std::pair<std::string, std::string>> recording_fields(const Recording& recording) {
  std::vector<std::pair<std::string, std::string>> fields;
  const auto add = [&](std::string_view key, const auto& value) { fields.emplace_back(key, fmt::format("{}", value)); };
  add(pprof::kVersionKey, pprof::kVersion);
  if (recording.rate > 0) {
    add("mode", mode_name(recording.mode));
    add("rate", recording.rate);
    if (recording.covered_seconds > 0) add("covered_seconds", recording.covered_seconds);
    if (recording.hole_seconds > 0) add("hole_seconds", recording.hole_seconds);
  }
  if (!recording.subject.empty()) add("subject", recording.subject);
  for (const Counter& counter : kCounters) {
    if (recording.*counter.member != 0) add(counter.name, recording.*counter.member);
  }
  if (recording.of_tasks) add("tasks", 1);
  if (recording.has_states) add("states", 1);
  if (recording.is_of_holders) add("holders", 1);
  if (recording.has_merged_lines) add("merged_lines", 1);
  if (recording.children_left_out) add("children_left_out", 1);
  std::size_t number = 0;
  for (const std::string& warning : recording.warnings) add(fmt::format("warning.{}", ++number), warning);
  number = 0;
  for (const auto& [pid, points] : recording.resident) {
    std::string text = std::to_string(pid);
    for (const auto& [time, bytes] : points) text += fmt::format(" {}:{}", time.count(), bytes >> 10);
    add(fmt::format("{}{}", pprof::kResidentPrefix, ++number), text);
  }
  if (recording.amounts) add("weight_decimals", recording.amounts->decimals);
  if (recording.amounts && !recording.amounts->measure.empty()) add("weight_measure", recording.amounts->measure);
  for (const auto& [key, value] : recording.labels) add(std::string(pprof::kLabelPrefix) + printable(key, "="), value);
  return fields;
}

}  // namespace pystack
