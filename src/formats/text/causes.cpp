#include "formats/text/causes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/flame_colors.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxCauses = 3;
constexpr double kLeastShareOfSubject = 0.02;
constexpr double kLeastSecondWait = 0.2;
constexpr double kSeveralThreads = 1.2;

// Completes "waits 60% of its time ". Indexed by State, and empty where that is no wait.
constexpr std::array<std::string_view, kStateNames.size()> kWaits{
    "", "for a CPU", "for the GIL", "for a lock", "for I/O", "in a sleep", "for another thread, task or process",
    "", ""};

std::string_view wait_in(State state) { return kWaits.at(static_cast<std::size_t>(state)); }

std::string line_text(const StackTable& stacks, FrameId id) {
  Function function = stacks.function(stacks.frame(id).function);
  function.file = std::string(short_path(function.file));
  return printable(frame_text(function, stacks.frame(id).line));
}

// What a sentence is about: a route, a job, a test, or the whole program.
struct Subject {
  std::string key;
  std::string name;
  StateWeights weights;
  bool is_plural = false;
  bool counts_only_contention = false;

  [[nodiscard]] bool counts(State state) const {
    return !wait_in(state).empty() && (!counts_only_contention || has_holder(state) || state == State::RunQueue);
  }
  [[nodiscard]] Weight waiting() const {
    Weight sum = 0;
    for (const State state : weights.ranked()) sum += counts(state) ? weights.of(state) : 0;
    return sum;
  }
};

std::string culprit_text(const Breakdown& breakdown, const Subject& subject, State state) {
  if (state == State::RunQueue) return {};
  const std::optional<Culprit> culprit = breakdown.culprit(state, subject.key, subject.name);
  if (!culprit || culprit->share < kLeastSecondWait) return {};
  const bool is_all = culprit->share >= 0.9;
  const std::string part = is_all ? "" : fmt::format("{:.0f}% of that ", 100 * culprit->share);
  return fmt::format(", {}{} {}", part, has_holder(state) ? "held by" : "in",
                     line_text(*culprit->stacks, culprit->frame));
}

std::string cause_of(const Recording& recording, const Breakdown& breakdown, const Subject& subject) {
  std::string text = printable(subject.name) + (subject.is_plural ? " wait" : " waits");
  const char* const of_whole = subject.is_plural ? "of their time " : "of its time ";
  int told = 0;
  for (const State state : subject.weights.ranked()) {
    const double share = 100 * subject.weights.of(state) / subject.weights.total;
    if (!subject.counts(state) || (told > 0 && share < 100 * kLeastSecondWait)) continue;
    const bool is_loops_turn = state == State::RunQueue && recording.of_tasks;
    text +=
        fmt::format("{} {:.0f}% {}{}{}", told > 0 ? "; and" : "", share, told > 0 ? "" : of_whole,
                    is_loops_turn ? "for a turn on the loop" : wait_in(state), culprit_text(breakdown, subject, state));
    if (++told == 2) break;
  }
  return text + '.';
}

Subject whole_program(const Recording& recording, const StateWeights& whole) {
  const Weight one_thread = recording.covered_seconds * 1e9;
  const bool are_several = one_thread > 0 && whole.total > kSeveralThreads * one_thread;
  // While some thread computes, those that sleep or wait for input beside it are not what takes the time.
  const bool computes = are_several && 2 * (whole.of(State::Cpu) + whole.of(State::RunQueue)) >= one_thread;
  if (recording.filtered_out > 0) return {"", "The selected code", whole, false, computes};
  return {"",
          !are_several         ? "The program"
          : recording.of_tasks ? "The tasks"
                               : "The threads",
          whole, are_several, computes};
}

}  // namespace

std::vector<std::string> describe_causes(const Recording& recording, const Breakdown& breakdown) {
  // All that `--blame` has kept is waiting.
  if (recording.is_of_holders) return {};
  std::vector<Subject> subjects;
  for (const std::string_view tag : kRequestTags) {
    const std::string key(tag);
    if (recording.labels.contains(key)) continue;
    for (const auto& [name, weights] : breakdown.by_tag(key)) {
      if (!name.empty()) subjects.push_back({key, name, weights});
    }
  }
  if (subjects.empty()) subjects.push_back(whole_program(recording, breakdown.whole()));
  std::erase_if(subjects, [&](const Subject& subject) {
    return 2 * subject.waiting() <= subject.weights.total ||
           subject.weights.total < kLeastShareOfSubject * breakdown.whole().total;
  });
  std::stable_sort(subjects.begin(), subjects.end(),
                   [](const Subject& a, const Subject& b) { return a.waiting() > b.waiting(); });
  std::vector<std::string> causes;
  for (std::size_t index = 0; index < std::min(subjects.size(), kMaxCauses); ++index)
    causes.push_back(cause_of(recording, breakdown, subjects[index]));
  return causes;
}

}  // namespace pystack
