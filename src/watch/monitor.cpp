#include "watch/monitor.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/source_path.h"
#include "base/text.h"
#include "dump/diagnosis/phrases.h"
#include "platform/kernel_views.h"

namespace pystack::watch {
namespace {

using namespace std::chrono_literals;
using Reason = Trigger::Reason;

// The kernel takes seconds to free the memory of a very large process, and tells the status only then.
constexpr Duration kLongestExit = 60s;

constexpr Duration kFirstPause = 1s;
constexpr Duration kLongestPause = 64s;
constexpr Duration kMemoryPeriod = 1s;  // Without a limit of the user's. With one, every call looks.

// The shares of a limit from which memory is reported, and under which it must fall to be reported again.
constexpr double kNearLimit = 0.9;
constexpr double kRelieved = 0.8;

double share_of(std::uint64_t used, std::uint64_t limit) {
  return static_cast<double>(used) / static_cast<double>(limit);
}
std::string mebibytes(std::uint64_t bytes) { return with_commas(bytes >> 20) + " MiB"; }

// The child of `subprocess` has its parent's stack until its exec, and what then fails is another program.
bool is_about_to_exec(const LastStacks::Account& account) {
  const Frames& frames = *account.threads[account.culprit].frames;
  return !frames.empty() && frames.back().function.ends_with("_execute_child");
}

}  // namespace

std::string describe_ending(Pid pid, const Ending& ending) {
  if (ending.signal) return fmt::format("Process {} was killed by {}", pid, ending.signal_name);
  return fmt::format("Process {} {}", pid,
                     ending.status ? fmt::format("ended with status {}", *ending.status) : "vanished");
}

Monitor::Monitor(const Recorder& recorder, const RecorderOptions& options, Limits limits, FindEnding find_ending)
    : recorder_(recorder),
      secrets_(options.secrets),
      limits_(limits),
      find_ending_(std::move(find_ending)),
      stalls_(limits.stuck, std::chrono::duration_cast<Duration>(std::chrono::duration<double>(1 / options.rate)),
              [](const Stall& /*ended*/) {}) {}

void Monitor::begin(const PythonProcess& process, bool /*is_new*/) {
  const Pid pid = process.target().pid();
  std::erase_if(departed_, [&](const Departed& earlier) { return earlier.process.heading.pid == pid; });
  Process& state = processes_[pid] = {platform::health_of(pid), {}};
  state.heading.pid = pid;
  state.heading.command_line = process.target().command_line(secrets_);
  state.heading.python = process.runtime().version().text();
  state.heading.free_threaded = process.runtime().version().free_threaded;
  state.heading.parent = platform::kernel_view()->facts_of(pid).parent;
  state.resident_memory = state.health->resident_memory();
}

void Monitor::add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) {
  last_tick_ = tick.now;
  stalls_.add(tick, process, samples);
  processes_.at(process.target().pid()).stacks.update(tick, samples, recorder_.calls());
}

void Monitor::remove(const PythonProcess& process) {
  stalls_.remove(process);
  auto node = processes_.extract(process.target().pid());
  // A single tick may have caught any child between its fork and its exec.
  if (!node || node.mapped().stacks.ticks() < 2) return;
  LastStacks::Account plain = node.mapped().stacks.account(recorder_.profile(), false);
  LastStacks::Account looking_back = node.mapped().stacks.account(recorder_.profile(), true);
  if (!is_about_to_exec(plain))
    departed_.push_back({std::move(node.mapped()), std::move(plain), std::move(looking_back), last_tick_});
}

void Monitor::change_tables(const StackTable& old, StackTable& fresh) {
  stalls_.change_tables(old, fresh);
  StackCopier copier(old, fresh);
  for (auto& [pid, process] : processes_) process.stacks.change_tables(copier);
}

// Where the status is not known, a process counts as dead only if it vanished in the midst of a request.
std::optional<Trigger> Monitor::death_of(Departed& departed, const Ending& ending) {
  LastStacks::Account& account = ending.signal ? departed.plain : departed.looking_back;
  if ((ending.status == 0 && !account.has_timed_out) || (!ending.status && !ending.signal && !account.request_age))
    return std::nullopt;
  // That is how a pool dismisses its workers.
  if (ending.signal == SIGTERM && std::ranges::all_of(account.threads, &DumpedThread::is_idle)) return std::nullopt;
  Dump dump = std::move(departed.process.heading);
  dump.threads = std::move(account.threads);
  std::string sentence = account.has_timed_out && !ending.signal
                             ? fmt::format("Process {} was ended for its time-out", dump.pid)
                             : describe_ending(dump.pid, ending);
  if (account.request_age) sentence += fmt::format(", {} into a request, job or test", age_text(*account.request_age));
  return Trigger{.reason = Reason::Death,
                 .pid = dump.pid,
                 .sentence = std::move(sentence),
                 .resident_memory = departed.process.resident_memory,
                 .ending = ending,
                 .last_dump = std::move(dump),
                 .culprit = account.culprit};
}

void Monitor::find_deaths(Instant now, std::vector<Trigger>& triggers) {
  std::erase_if(departed_, [&](Departed& departed) {
    ProcessHealth& health = *departed.process.health;
    std::optional<Ending> ending = health.ending();
    if (!ending && health.resident_memory()) return true;  // It has become another program.
    if (ending ? !ending->status && !ending->signal : !health.tells_endings())
      ending = find_ending_(departed.process.heading.pid);
    if (std::optional<Trigger> death = ending ? death_of(departed, *ending) : std::nullopt)
      triggers.push_back(std::move(*death));
    return ending || !health.tells_endings() || now - departed.since > kLongestExit;
  });
}

void Monitor::find_stuck(Instant now, std::vector<Trigger>& triggers) {
  const std::vector<Stall> stalls = stalls_.ongoing();
  for (auto& [id, state] : processes_) {
    const Pid pid = id;
    Process& process = state;
    std::set<std::pair<Pid, Instant>> ongoing;
    // A thread that is stuck in one way is not reported for another too.
    const auto note = [&](Pid tid, Instant start, const std::string& what) {
      const auto is_known = [&](const auto& entry) { return entry.first == tid; };
      if (std::ranges::any_of(ongoing, is_known) || process.stuck.contains({tid, start}))
        return void(ongoing.emplace(tid, start));
      ongoing.emplace(tid, start);
      triggers.push_back(
          {Reason::Stuck, pid,
           fmt::format("{} has lasted {} in thread {} of process {}", what, age_text(now - start), tid, pid),
           process.resident_memory, tid, 0, what});
    };
    for (const LastStacks::Thread& thread : process.stacks.threads()) {
      const LastStacks::Sighting& sighting = thread.now;
      if (!sighting.request_start || sighting.last - *sighting.request_start < limits_.stuck) continue;
      const std::string name =
          sighting.requests.empty() ? "A request" : recorder_.profile().tags.tag(sighting.requests[0]).value;
      note(thread.tid, *sighting.request_start, printable(name));
    }
    for (const Stall& stall : stalls) {
      if (stall.pid == pid)
        note(stall.tid, stall.start,
             stall.kind == Stall::Kind::Gil ? "One hold of the GIL" : "One step of an event loop");
    }
    process.stuck = std::move(ongoing);
  }
}

void Monitor::find_memory(Instant now, std::vector<Trigger>& triggers) {
  if (!limits_.memory && now < next_memory_check_) return;
  next_memory_check_ = now + kMemoryPeriod;
  for (auto& [pid, process] : processes_) {
    const std::optional<std::uint64_t> resident = process.health->resident_memory();
    if (resident) process.resident_memory = resident;
    if (!resident || !limits_.memory) continue;
    const bool was_over = process.is_over_limit;
    process.is_over_limit = share_of(*resident, *limits_.memory) > (was_over ? kRelieved : 1);
    if (was_over || !process.is_over_limit) continue;
    triggers.push_back({Reason::Memory, pid,
                        fmt::format("Process {} has {} of resident memory, past the limit of {}", pid,
                                    mebibytes(*resident), mebibytes(*limits_.memory)),
                        resident});
  }
}

// Most families share one cgroup, so each call asks only one process for its own.
void Monitor::find_full_group(std::vector<Trigger>& triggers) {
  if (processes_.empty()) return;
  auto next = processes_.upper_bound(last_in_group_);
  if (next == processes_.end()) next = processes_.begin();
  last_in_group_ = next->first;
  const std::optional<MemoryLimit> group = next->second.health->memory_limit();
  if (!group) return;
  const double share = share_of(group->used, group->limit);
  if (share < kRelieved) full_groups_.erase(group->group);
  if (share < kNearLimit || !full_groups_.insert(group->group).second) return;
  Trigger trigger{Reason::Memory, next->first, {}};
  for (auto& [pid, process] : processes_) {
    const std::optional<std::uint64_t> resident = process.health->resident_memory();
    if (resident <= trigger.resident_memory ||
        process.health->memory_limit().value_or(MemoryLimit()).group != group->group)
      continue;
    trigger.pid = pid;
    trigger.resident_memory = resident;
  }
  trigger.sentence = fmt::format("The cgroup {} uses {} of its limit of {}. Its largest Python is process {}, with {}",
                                 printable(group->group), mebibytes(group->used), mebibytes(group->limit), trigger.pid,
                                 mebibytes(trigger.resident_memory.value_or(0)));
  triggers.push_back(std::move(trigger));
}

std::vector<Trigger> Monitor::take_triggers(Instant now) {
  std::vector<Trigger> triggers;
  find_deaths(now, triggers);
  find_stuck(now, triggers);
  find_memory(now, triggers);
  find_full_group(triggers);
  return triggers;
}

bool Monitor::has_event_loop(const Process& process) const {
  constexpr int kFramesOfWait = 2;  // `_run_once` and the selector.
  const StackTable& stacks = recorder_.profile().stacks;
  return !process.requests_of_tasks.empty() || std::ranges::any_of(process.stacks.threads(), [&](const auto& thread) {
    StackId stack = thread.now.state == State::Idle ? thread.now.stack : kEmptyStack;
    for (int count = 0; count < kFramesOfWait && stack != kEmptyStack; ++count, stack = stacks.caller(stack)) {
      if (is_in_folder(stacks.function(stacks.frame(stacks.innermost(stack)).function).file, "asyncio")) return true;
    }
    return false;
  });
}

// A wait that has just become a second old comes first. The same waits are looked at ever more seldom, since another
// process may yet close the cycle. An event loop shows nothing of its tasks, so it is looked at now and then.
std::optional<Pid> Monitor::next_to_inspect(Instant now) {
  Process* chosen = nullptr;
  std::pair best(false, Duration());
  for (auto& [pid, process] : processes_) {
    bool has_wait = false;
    bool has_new_wait = false;
    for (const LastStacks::Thread& thread : process.stacks.threads()) {
      const State state = thread.now.state;
      if (state != State::Gil && state != State::Lock && state != State::Io && state != State::Wait) continue;
      const Instant ripe = thread.now.since + kFirstPause;
      has_wait = has_wait || ripe <= now;
      has_new_wait = has_new_wait || (ripe <= now && ripe > process.inspected);
    }
    const Duration rest = now - process.inspected;
    const bool is_due = has_new_wait || (has_wait && rest >= process.pause) ||
                        (rest >= std::min(limits_.stuck / 4, kLongestPause / 8) && has_event_loop(process));
    if (!is_due || std::pair(has_new_wait, rest) <= best) continue;
    best = {has_new_wait, rest};
    chosen = &process;
  }
  if (chosen == nullptr) return std::nullopt;
  chosen->inspected = now;
  chosen->pause = best.first ? kFirstPause : std::clamp(2 * chosen->pause, kFirstPause, kLongestPause);
  return chosen->heading.pid;
}

// A server runs each request in a task of its own, with a name that counts up.
std::optional<Trigger> Monitor::note_inspection(const Dump& dump, Instant now) {
  const auto process = processes_.find(dump.pid);
  if (process == processes_.end()) return std::nullopt;
  const auto before = std::exchange(process->second.requests_of_tasks, {});
  std::optional<Trigger> trigger;
  for (const DumpedTask& task : dump.tasks) {
    if (task.requests.empty()) continue;
    const auto known = before.find({task.id, task.name});
    std::optional<Instant> since = known == before.end() ? now : known->second;
    if (since && now - *since >= limits_.stuck) {
      trigger = {Reason::Stuck,
                 dump.pid,
                 fmt::format("{} has lasted {} in task {} of process {}", printable(task.requests[0].second),
                             age_text(now - *since), printable(task.name), dump.pid),
                 process->second.resident_memory,
                 0,
                 task.id,
                 printable(task.requests[0].second)};
      since.reset();
    }
    process->second.requests_of_tasks[{task.id, task.name}] = since;
  }
  return trigger;
}

std::vector<Pid> Monitor::pids() const {
  std::vector<Pid> pids;
  pids.reserve(processes_.size());
  for (const auto& [pid, process] : processes_) pids.push_back(pid);
  return pids;
}

std::optional<std::uint64_t> Monitor::resident_memory_of(Pid pid) const {
  const auto process = processes_.find(pid);
  return process == processes_.end() ? std::nullopt : process->second.resident_memory;
}

}  // namespace pystack::watch
