#include "formats/collapsed/austin.h"

#include <algorithm>
#include <cmath>

#include "formats/reading/number.h"
#include "formats/reading/refusal.h"
#include "formats/reading/words.h"

namespace pystack::input {

using Text = std::string_view;

void AustinRun::take_comment(Text key, Text value) {
  if (key == "interval") interval_ = number_in<std::uint32_t>(value).value_or(0);
  if (key == "duration") duration_ = std::min(number_in<std::uint64_t>(value).value_or(0), Profile::kMostSamples);
  if (key != "mode") return;
  if (value == "memory") throw Refusal("Austin measured memory, not time. Record without its -m.");
  is_full_ = value == "full";
  mode_ = value == "cpu" ? Mode::Cpu : Mode::Wall;
}

Text AustinRun::time_in(Text metrics) const { return is_full_ ? metrics.substr(0, metrics.find(',')) : metrics; }

std::uint64_t AustinRun::count_for(std::uint64_t microseconds) {
  if (interval_ == 0) return microseconds;
  sampled_ += static_cast<double>(std::max(microseconds, interval_));  // The first sample comes before a full interval.
  return std::max<std::uint64_t>(microseconds / interval_, 1);
}

void AustinRun::describe(Profile& profile) const {
  if (interval_ == 0) return;
  Recording& recording = profile.recording;
  recording.mode = mode_;
  recording.rate = 1e6 / static_cast<double>(interval_);
  recording.seconds = static_cast<double>(duration_) / 1e6;
  const double mean = std::max(sampled_ / std::max(static_cast<double>(profile.total().samples), 1.0), 1.0);
  if (sampled_ > 0) recording.ticks = static_cast<std::uint64_t>(std::llround(static_cast<double>(duration_) / mean));
}

Text with_lines_joined(Text stack, std::string& buffer) {
  if (!stack.starts_with('P') || !contains(stack.substr(0, 24), ";T") || !contains(stack, ";L")) return stack;
  buffer.clear();
  for (bool is_after_function = false; !stack.empty();) {
    const Text frame = stack.substr(0, stack.find(';'));
    stack.remove_prefix(std::min(frame.size() + 1, stack.size()));
    const bool is_line = is_after_function && frame.starts_with('L') && number_in<int>(frame.substr(1));
    if (!buffer.empty()) buffer += is_line ? ':' : ';';
    buffer += frame.substr(is_line ? 1 : 0);
    is_after_function = !is_line && contains(frame, ":");
  }
  return buffer;
}

}  // namespace pystack::input
