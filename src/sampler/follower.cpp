#include "sampler/follower.h"

#include <spdlog/spdlog.h>

namespace pystack {
namespace {

using namespace std::chrono_literals;

// A command that ends sooner may have been a Python that we had no time to see.
constexpr Duration kTooBrief = 300ms;

// In case the stamp of new processes does not move, as under some container runtimes.
constexpr Duration kFullSearchPeriod = 250ms;

}  // namespace

Result<void> Follower::try_attach(Pid pid, Followed& process) {
  TRY_SET(std::unique_ptr<PythonProcess> python, PythonProcess::attach(tree_, pid, profile_.stacks));
  if (!sampled_python_) profile_.recording.subject = python->target().command_line();
  process.recorder = std::make_unique<ProcessRecorder>(std::move(python), options_, profile_);
  ++recorders_;
  saw_python_ = sampled_python_ = true;
  refusal_.reset();
  return {};
}

Result<void> Follower::attach(Pid pid) { return try_attach(pid, processes_[pid]); }

void Follower::await(Pid pid) {
  processes_[pid];
  follows_children_ = true;
}

// False if the process has ended.
bool Follower::probe(Pid pid, Followed& process) {
  const std::uint64_t stamp = tree_.image_stamp(pid);
  if (stamp == 0 || stamp == process.image_stamp) return stamp != 0;
  const Result<void> attached = try_attach(pid, process);
  if (attached) return true;
  spdlog::trace("{}", attached.error().message);
  const ErrorKind kind = attached.error().kind;
  if (kind == ErrorKind::NotRunning) saw_python_ = true;
  if (kind == ErrorKind::Denied || kind == ErrorKind::Unsupported) refusal_ = attached.error();
  if (kind != ErrorKind::NotRunning) process.image_stamp = stamp;
  return true;
}

void Follower::find_children(Instant now) {
  const std::uint64_t stamp = tree_.birth_stamp();
  if (stamp == birth_stamp_ && now < next_full_search_) return;
  birth_stamp_ = stamp;
  next_full_search_ = now + kFullSearchPeriod;
  std::vector<Pid> pending;
  for (const auto& [pid, process] : processes_) pending.push_back(pid);
  while (!pending.empty()) {
    const std::vector<Pid> children = tree_.children(pending.back());
    pending.pop_back();
    for (const Pid child : children) {
      if (processes_.try_emplace(child).second) pending.push_back(child);
    }
  }
}

void Follower::look_around(Instant now) {
  if (!wants_more()) return;
  budget_.run_if_due(clock_, now, [&] {
    if (follows_children_) find_children(now);
    for (auto entry = processes_.begin(); entry != processes_.end() && wants_more();) {
      const bool alive = entry->second.recorder || probe(entry->first, entry->second);
      entry = alive ? std::next(entry) : processes_.erase(entry);
    }
  });
}

// The next probe tells whether it has ended, has become another program, or is closed to us.
void Follower::let_go(Pid pid, Followed& process) {
  spdlog::debug("process {} no longer runs the Python that we attached to", pid);
  process = {};
  --recorders_;
}

void Follower::tick(Instant now) {
  for (auto& [pid, process] : processes_) {
    if (process.recorder && !process.recorder->tick(clock_, now)) let_go(pid, process);
  }
}

void Follower::notice_endings() {
  for (auto& [pid, process] : processes_) {
    if (process.recorder && process.recorder->target().was_replaced()) let_go(pid, process);
  }
}

std::optional<Error> Follower::failure() const {
  if (refusal_ || saw_python_ || clock_.now() - start_ < kTooBrief) return refusal_;
  return Error{ErrorKind::NotPython,
               "neither the command nor any process that it started ran Python. Give a command that does, such as "
               "`-- python app.py`."};
}

}  // namespace pystack
