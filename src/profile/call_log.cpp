#include "profile/call_log.h"

#include <algorithm>
#include <charconv>
#include <tuple>

namespace pystack {

using namespace std::chrono_literals;
using Time = TimedCall::Time;

void CallLog::add(const TimedCall& call) {
  if (calls_.size() >= kCapacity + 2 * folded_) fold();
  calls_.push_back(call);
}

void CallLog::fold() {
  const auto rank = [](const TimedCall& call) { return call.start ? call.length : Time::min(); };
  const auto shorter = calls_.begin() + kCapacity / 2;
  std::nth_element(calls_.begin(), shorter, calls_.end(),
                   [&](const TimedCall& a, const TimedCall& b) { return rank(a) > rank(b); });
  for (auto call = shorter; call != calls_.end(); ++call) {
    *call = {call->name, kNoTags, std::nullopt, rounded_length(call->length), call->count, call->is_cut, call->is_part};
  }
  const auto kind = [](const TimedCall& call) { return std::tuple(call.name, call.length, call.is_cut, call.is_part); };
  std::sort(shorter, calls_.end(), [&](const TimedCall& a, const TimedCall& b) { return kind(a) < kind(b); });
  auto last = shorter;
  for (auto call = shorter + 1; call != calls_.end(); ++call) {
    if (kind(*call) == kind(*last)) {
      last->count += call->count;
    } else {
      *++last = *call;
    }
  }
  folded_ = static_cast<std::size_t>(last + 1 - shorter);
  calls_.erase(last + 1, calls_.end());
}

Time rounded_length(Time length) {
  // A hundred ticks of a millisecond must not count as 99 ms because the length of each was rounded.
  length = std::chrono::round<std::chrono::microseconds>(length);
  Time step = 1us;
  while (length / step >= 100) step *= 10;
  return length / step * step;
}

std::string length_tag_value(Time length) {
  length = rounded_length(length);
  return length % 1ms == Time() ? std::to_string(length / 1ms) + "ms" : std::to_string(length / 1us) + "us";
}

Time length_in_tag(std::string_view value) {
  std::uint32_t number = 0;
  const char* end = std::from_chars(value.data(), value.data() + value.size(), number).ptr;
  value.remove_prefix(static_cast<std::size_t>(end - value.data()));
  return value == "ms" ? Time(number * 1ms) : value == "us" ? Time(number * 1us) : Time();
}

}  // namespace pystack
