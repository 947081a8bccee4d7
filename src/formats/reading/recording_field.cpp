#include "formats/reading/recording_field.h"

#include "formats/pprof/schema.h"
#include "formats/reading/amounts.h"
#include "formats/reading/number.h"
#include "formats/reading/refusal.h"

namespace pystack::input {
namespace {

Mode mode_named(const std::string& name) {
  Mode mode = Mode::Wall;
  for (const Mode next : {Mode::Cpu, Mode::Gil, Mode::Memory, Mode::Unstated}) {
    if (name == mode_name(next)) mode = next;
  }
  require(name == mode_name(mode), "the mode is not known");
  return mode;
}

double seconds_in(const std::string& text) {
  const double seconds = decimal_in(text).value_or(-1);
  require(seconds >= 0 && seconds < 1e15, "a time is out of range");
  return seconds;
}

ResidentSeries series_in(std::string_view text) {
  const auto take_number = [&](char separator) {
    const std::string_view digits = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), digits.size() + 1));
    const std::uint64_t number = number_in<std::uint64_t>(digits).value_or(UINT64_MAX);
    require(number < std::uint64_t{1} << 42, "a figure of resident memory is out of range");
    return number;
  };
  ResidentSeries series{static_cast<Pid>(take_number(' '))};
  do {
    const std::chrono::milliseconds time(take_number(':'));
    require(series.points.empty() || time >= series.points.back().time, "resident memory goes back in time");
    series.add({time, take_number(' ') << 10});
  } while (!text.empty());
  return series;
}

void read_amounts(Amounts& amounts, const std::string& key, const std::string& value) {
  if (key == "weight_measure") {
    amounts.measure = value;
    return;
  }
  const std::uint64_t decimals = number_in<std::uint64_t>(value).value_or(UINT64_MAX);
  require(decimals <= kMostDecimals, "the weights have too many decimals");
  amounts.decimals = static_cast<int>(decimals);
}

}  // namespace

void read_recording_field(Recording& recording, const std::string& key, const std::string& value) {
  const std::uint64_t number = number_in<std::uint64_t>(value).value_or(UINT64_MAX);
  if (key == pprof::kVersionKey && number > pprof::kVersion) {
    throw Refusal("a later release of pystack-sample wrote it. Read it with that release.");
  }
  if (key == "subject") recording.subject = value;
  if (key == "tasks") recording.of_tasks = true;
  if (key == "states") recording.has_states = true;
  if (key == "holders") recording.is_of_holders = true;
  if (key == "merged_lines") recording.has_merged_lines = true;
  if (key == "children_left_out") recording.children_left_out = true;
  if (key.starts_with(pprof::kLabelPrefix)) recording.labels[key.substr(pprof::kLabelPrefix.size())] = value;
  if (key.starts_with("warning.")) recording.warnings.insert(value);
  if (key.starts_with(pprof::kResidentPrefix)) {
    require(recording.resident.size() < ResidentSeries::kMaxInRecording, "it has the memory of too many processes");
    recording.resident.push_back(series_in(value));
  }
  if (key == "covered_seconds") recording.covered_seconds = seconds_in(value);
  if (key == "hole_seconds") recording.hole_seconds = seconds_in(value);
  if (key == "mode") recording.mode = mode_named(value);
  if (recording.is_of_memory() && !recording.amounts) recording.amounts = Amounts{0, "bytes"};
  if (key == "rate") {
    recording.rate = decimal_in(value).value_or(0);
    require(recording.rate > 0, "the rate is not a number above zero");
  }
  if (key == "weight_decimals" || key == "weight_measure") {
    read_amounts(recording.amounts ? *recording.amounts : recording.amounts.emplace(Amounts{}), key, value);
  }
  for (const Counter& counter : kCounters) {
    if (key != counter.name) continue;
    require(number <= Profile::kMostSamples, "a count is out of range");
    recording.*counter.member = number;
  }
}

}  // namespace pystack::input
