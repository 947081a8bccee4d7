#include "profile/profile.h"

#include <fmt/format.h>

#include <algorithm>

namespace pystack {

const char* mode_name(Mode mode) {
  switch (mode) {
    case Mode::Cpu: return "cpu";
    case Mode::Gil: return "gil";
    case Mode::Unstated: return "sampled";
    case Mode::Wall: break;
  }
  return "wall";
}

std::chrono::nanoseconds Recording::interval() const {
  using namespace std::chrono_literals;
  using Seconds = std::chrono::duration<double>;
  if (!is_known()) return {};
  const Seconds mean(ticks > 0 && seconds > 0 ? seconds / static_cast<double>(ticks) : 1 / rate);
  return std::chrono::round<std::chrono::nanoseconds>(std::clamp<Seconds>(mean, 1ns, 24h));
}

std::string thread_text(const ProfiledThread& thread) {
  return thread.name.empty() ? fmt::format("thread {}", thread.tid)
                             : fmt::format("{} (thread {})", thread.name, thread.tid);
}

void Profile::clear_samples() {
  counts_ = {};
  sample_count_ = 0;
  timeline = {};
}

void Profile::replace_stacks(StackTable table, const std::vector<StackId>& stack_for) {
  IntegerMap<std::uint64_t> counts;
  for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
    counts[pair_key(thread, stack_for[stack])] += count;
  });
  counts_ = std::move(counts);
  timeline.rewrite([&](Timeline::Span& span) {
    span.stack = stack_for[span.stack];
    return true;
  });
  stacks = std::move(table);
}

std::vector<std::uint64_t> Profile::own_counts() const {
  std::vector<std::uint64_t> counts(stacks.stack_count());
  for_each([&](ThreadIndex /*thread*/, StackId stack, std::uint64_t count) { counts[stack] += count; });
  return counts;
}

std::vector<std::uint64_t> Profile::total_counts() const {
  std::vector<std::uint64_t> counts = own_counts();
  for (auto stack = static_cast<StackId>(counts.size() - 1); stack != kEmptyStack; --stack) {
    counts[stacks.caller(stack)] += counts[stack];
  }
  return counts;
}

}  // namespace pystack
