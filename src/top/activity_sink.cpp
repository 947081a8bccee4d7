#include "top/activity_sink.h"

#include <fmt/format.h>

#include <algorithm>

#include "profile/threads.h"

namespace pystack::top {
namespace {

double share(Duration part, Duration whole) {
  return static_cast<double>(part.count()) / static_cast<double>(std::max(whole, Duration(1)).count());
}

}  // namespace

Place place_of(const Function& function, int line) {
  if (function.file.empty()) return {function.name, function.module};
  return {function.name, line > 0 ? fmt::format("{}:{}", function.file, line) : function.file};
}

void ActivitySink::add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) {
  Process& seen = processes_[process.target().pid()];
  seen.threads.clear();
  seen.is_gone = false;
  bool is_held = false;
  for (const Sample& sample : samples) {
    const Subject& subject = sample.subject;
    if (subject.kind != Subject::Kind::PythonThread) continue;
    seen.threads.push_back({subject.tid, sample.tags, sample.stack});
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
  for (auto& [pid, seen] : processes_) {
    for (const auto& [tid, tags, stack] : seen.threads) {
      ThreadRow row{{pid, tid},
                    std::string(tables.tags.value_of(tags, kThreadNameTag)),
                    share(seen.held[static_cast<std::uint64_t>(tid)], seen.observed),
                    {}};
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
                   [](const ThreadRow& a, const ThreadRow& b) { return a.gil_share > b.gil_share; });
  return activity;
}

}  // namespace pystack::top
