#include "top/activity_sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "profile/threads.h"

namespace pystack::top {
namespace {

constexpr Duration kLongWait = std::chrono::milliseconds(150);

double share(Duration part, Duration whole) {
  return static_cast<double>(part.count()) / static_cast<double>(std::max(whole, Duration(1)).count());
}

bool can_be_stuck(const ThreadRow& row) {
  const bool waits_in_request = !row.request.empty() && (row.state == State::Wait || row.state == State::Sleep);
  return has_holder(row.state) || row.state == State::Io || waits_in_request;
}

auto rank_of(const ThreadRow& row) {
  // A wait for a lock or within a request is more likely a fault than a long wait for input.
  const bool is_urgent = row.must_be_shown && (has_holder(row.state) || !row.request.empty());
  return std::tuple(!is_urgent, !row.must_be_shown, -row.gil_share, row.state == State::Idle,
                    row.stuck_for == Duration(), row.state);
}

}  // namespace

Place place_of(const Function& function, int line) {
  if (function.file.empty()) return {function.name, function.module};
  return {function.name, line > 0 ? fmt::format("{}:{}", function.file, line) : function.file};
}

void ActivitySink::add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) {
  Process& seen = processes_[process.target().pid()];
  std::swap(seen.threads, earlier_);
  seen.threads.clear();
  seen.now = tick.until;
  auto before = earlier_.begin();
  seen.is_gone = false;
  bool is_held = false;
  for (const Sample& sample : samples) {
    const Subject& subject = sample.subject;
    if (subject.kind != Subject::Kind::PythonThread) continue;
    // Threads keep their order.
    const auto same = std::find_if(before, earlier_.end(), [&](const Thread& next) { return next.tid == subject.tid; });
    // A wait with a time-out, such as that for the GIL, wakes now and then.
    const bool is_awake = sample.state == State::Cpu || sample.state == State::RunQueue;
    const bool lasts = same != earlier_.end() && same->stack == sample.stack && !(is_awake && subject.runs_python());
    const bool keeps_state = lasts && is_awake && has_holder(same->state);
    const State state = keeps_state ? same->state : sample.state;
    seen.threads.push_back(
        {subject.tid, sample.tags, sample.stack, state, lasts && same->state == state ? same->since : tick.from});
    if (same != earlier_.end()) before = same;
    if (!subject.runs_python()) continue;
    seen.held[static_cast<std::uint64_t>(subject.tid)] += tick.weight();
    has_gil_ = subject.interpreter->holds_gil(*subject.thread);
    is_held = true;
  }
  seen.observed += tick.weight();
  all_observed_ += tick.weight();
  if (is_held) all_held_ += tick.weight();
}

void ActivitySink::remove(const PythonProcess& process) { processes_[process.target().pid()].is_gone = true; }

void ActivitySink::change_tables(const StackTable& /*old*/, StackTable& /*fresh*/) { processes_.clear(); }

Activity ActivitySink::take(const Profile& tables) {
  // Drop the processes that have exited, unless all have, so that the final screen still shows them.
  const auto is_gone = [](const auto& entry) { return entry.second.is_gone; };
  if (!std::all_of(processes_.begin(), processes_.end(), is_gone)) std::erase_if(processes_, is_gone);

  Activity activity{
      {}, processes_.size(), share(std::exchange(all_held_, {}), std::exchange(all_observed_, {})), has_gil_};
  std::set<StackId> stuck_stacks;
  for (auto& [pid, seen] : processes_) {
    for (const auto& [tid, tags, stack, state, since] : seen.threads) {
      ThreadRow row{{pid, tid},
                    std::string(tables.tags.value_of(tags, kThreadNameTag)),
                    share(seen.held[static_cast<std::uint64_t>(tid)], seen.observed),
                    {},
                    state};
      for (const std::string_view key : kRequestTags) {
        if (row.request.empty()) row.request = tables.tags.value_of(tags, key);
      }
      if (seen.now - since >= kLongWait && can_be_stuck(row)) {
        row.stuck_for = seen.now - since;
        row.must_be_shown = stuck_stacks.insert(stack).second;
      }
      if (stack != kEmptyStack) {
        const Frame& frame = tables.stacks.frame(tables.stacks.innermost(stack));
        row.innermost = place_of(tables.stacks.function(frame.function), frame.line);
      }
      activity.threads.push_back(std::move(row));
    }
    seen.held.clear();
    seen.observed = {};
  }
  std::erase_if(processes_, is_gone);
  std::stable_sort(activity.threads.begin(), activity.threads.end(),
                   [](const ThreadRow& a, const ThreadRow& b) { return rank_of(a) < rank_of(b); });
  return activity;
}

}  // namespace pystack::top
