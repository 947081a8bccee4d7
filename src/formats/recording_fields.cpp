#include "formats/recording_fields.h"

#include <fmt/format.h>

#include "base/text.h"
#include "formats/pprof/schema.h"

namespace pystack {

std::vector<std::pair<std::string, std::string>> recording_fields(const Recording& recording) {
  std::vector<std::pair<std::string, std::string>> fields;
  const auto add = [&](std::string_view key, const auto& value) { fields.emplace_back(key, fmt::format("{}", value)); };
  add(pprof::kVersionKey, pprof::kVersion);
  if (recording.is_known()) {
    add("mode", mode_name(recording.mode));
    add("rate", recording.rate);
  }
  if (!recording.subject.empty()) add("subject", recording.subject);
  for (const Counter& counter : kCounters) {
    if (recording.*counter.member != 0) add(counter.name, recording.*counter.member);
  }
  if (recording.of_tasks) add("tasks", 1);
  if (recording.children_left_out) add("children_left_out", 1);
  std::size_t number = 0;
  for (const std::string& warning : recording.warnings) add(fmt::format("warning.{}", ++number), warning);
  if (recording.weights) add("weight_decimals", recording.weights->decimals);
  if (recording.weights && !recording.weights->measure.empty()) add("weight_measure", recording.weights->measure);
  for (const auto& [key, value] : recording.labels) add(std::string(pprof::kLabelPrefix) + printable(key, "="), value);
  return fields;
}

}  // namespace pystack
