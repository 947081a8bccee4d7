#include "record/follower.h"

#include <spdlog/spdlog.h>

#include "snapshot/family.h"
#include "target/hints.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;

// A command that ends sooner may have been a Python that we had no time to see.
constexpr Duration kTooBrief = 300ms;

constexpr Duration kStartingTime = 2s;

// In case `ProcessTree::births` misses some, as where a container runtime makes up its own /proc.
constexpr Duration kFullSearchPeriod = 2s;

}  // namespace

Result<void> Follower::try_attach(Pid pid, Followed& process) {
  TRY_SET(process.target, owner_.attach(pid, process.is_new));
  process.is_new = false;
  // A launcher's other children are not watched while this one stands in for it.
  if (!subprocesses_) {
    for (auto& [other_pid, other] : processes_) other.is_new = false;
  }
  ++attached_;
  saw_python_ = true;
  return {};
}

Result<void> Follower::follow_running(Pid pid) {
  TRY_SET(const std::unique_ptr<Target> target, tree_.open(tree_.meant_by(pid)));
  root_ = target->pid();  // It differs if `pid` is a thread's id.
  Result<void> attached = try_attach(root_, processes_[root_]);
  if (attached || !subprocesses_) return attached;
  const ErrorKind kind = attached.error().kind;
  return kind == ErrorKind::NoSuchProcess || kind == ErrorKind::Denied ? attached : Result<void>();
}

void Follower::follow_launched(Pid pid) {
  processes_[pid].is_new = has_listed_children_ = true;
  root_ = pid;
  launched_ = true;
}

// False if the process has ended.
bool Follower::probe(Pid pid, Followed& process) {
  const std::uint64_t stamp = tree_.image_signature(pid);
  if (stamp == 0 && process.refusal) {
    refusal_ = process.refusal;
    ++ended_unread_;
  }
  if (stamp == 0 || stamp == process.image_signature) return stamp != 0;
  const Result<void> attached = try_attach(pid, process);
  process.refusal.reset();
  if (attached) return true;

  spdlog::trace("{}", attached.error().message);
  const ErrorKind kind = attached.error().kind;
  if (kind == ErrorKind::Denied || kind == ErrorKind::Unsupported || kind == ErrorKind::File)
    process.refusal = attached.error();
  if (kind == ErrorKind::NotRunning) saw_python_ = true;
  if (kind == ErrorKind::NotPython || kind == ErrorKind::Unsupported) process.image_signature = stamp;
  return true;
}

// True if it is followed from now on.
bool Follower::meet_child(Pid child, Pid parent) {
  const auto known = processes_.find(parent);
  if (known == processes_.end()) return false;
  if (subprocesses_ || (launched_ && known->second.target == nullptr)) {
    return processes_.try_emplace(child, Followed{.is_new = has_listed_children_ && wants_more()}).second;
  }
  if (known->second.target != nullptr) recording_.children_left_out = true;
  return false;
}

void Follower::find_children(Instant now) {
  const std::optional<std::vector<ProcessTree::Birth>> births = tree_.births();
  if (births && (now < next_full_search_ || !wants_more())) {
    for (const ProcessTree::Birth& birth : *births) meet_child(birth.pid, birth.parent);
    return;
  }
  next_full_search_ = now + kFullSearchPeriod;
  std::vector<Pid> pending;
  pending.reserve(processes_.size());
  for (const auto& [pid, process] : processes_) pending.push_back(pid);
  while (!pending.empty()) {
    const Pid parent = pending.back();
    pending.pop_back();
    for (const Pid child : tree_.children(parent)) {
      if (meet_child(child, parent)) pending.push_back(child);
    }
  }
}

// A launcher may start more than the one that is sampled.
void Follower::notice_other_pythons() {
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    auto& [pid, process] = *entry;
    const std::uint64_t stamp = process.target != nullptr ? process.image_signature : tree_.image_signature(pid);
    if (stamp != process.image_signature && runs_python(tree_, pid)) recording_.children_left_out = true;
    entry = process.target != nullptr || stamp != 0 ? std::next(entry) : processes_.erase(entry);
  }
}

void Follower::look_for_pythons(Instant now) {
  if (!wants_more()) {
    if (recording_.children_left_out) return;
    noticing_.run_if_due(clock_, now, [&] {
      find_children(now);
      notice_other_pythons();
    });
    return;
  }
  (is_waiting() && now - start_ < kStartingTime ? starting_ : following_).run_if_due(clock_, now, [&] {
    find_children(now);
    has_listed_children_ = true;
    for (auto entry = processes_.begin(); entry != processes_.end() && wants_more();) {
      const bool alive = entry->second.target != nullptr || probe(entry->first, entry->second);
      entry = alive ? std::next(entry) : processes_.erase(entry);
    }
  });
}

void Follower::let_go(Pid pid) {
  spdlog::debug("process {} no longer runs the Python that we attached to", pid);
  Followed& process = processes_.at(pid);
  note_warnings(process.target->warnings());
  process.target = nullptr;
  process.image_signature = 0;
  --attached_;
  owner_.detach(pid);
}

void Follower::note_warnings(std::vector<std::string> warnings) {
  for (std::string& warning : warnings) recording_.warnings.insert(std::move(warning));
}

void Follower::note_gaps() {
  std::size_t unread = ended_unread_;
  for (const auto& [pid, process] : processes_) {
    if (process.refusal) ++unread;
    if (process.target != nullptr) note_warnings(process.target->warnings());
  }
  recording_.unread_processes = unread;
  if (subprocesses_) note_warnings(tree_.warnings());
}

void Follower::notice_endings() {
  for (const auto& [pid, process] : processes_) {
    if (process.target != nullptr && process.target->was_replaced()) let_go(pid);
  }
}

std::optional<Error> Follower::failure() const {
  for (const auto& [pid, process] : processes_) {
    if (process.refusal) return process.refusal;
  }
  if (refusal_ || saw_python_) return refusal_;
  if (!launched_) {
    return Error{ErrorKind::NotPython, "neither that process nor any descendant ran Python. " + how_to_list_pythons()};
  }
  if (clock_.now() - start_ < kTooBrief || tree_.image_signature(root_) != 0) return std::nullopt;
  return Error{ErrorKind::NotPython,
               "neither the command nor any process that it started ran Python. Give a command that does, such as "
               "`-- python app.py`."};
}

}  // namespace pystack
