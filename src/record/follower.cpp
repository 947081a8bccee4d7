#include "record/follower.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "snapshot/family.h"
#include "target/hints.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;

// A command that ends sooner may have been a Python that we had no time to see.
constexpr Duration kTooBrief = 300ms;

constexpr Duration kStartingTime = 2s;

// For how long after a fork we expect more.
constexpr Duration kForkingTime = 1s;

// In case `ProcessTree::births` misses some, as where a container runtime makes up its own /proc. Until it is seen to,
// a large family is searched less often, so that this takes only a small part of the time.
constexpr Duration kFullSearchPeriod = 2s;
constexpr Duration kLongestFullSearchPeriod = 10s;
constexpr int kFullSearchParts = 2000;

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
  if (subprocesses_) tree_.watch_births(root_);
  Result<void> attached = try_attach(root_, processes_[root_]);
  if (attached || !subprocesses_) return attached;
  const ErrorKind kind = attached.error().kind;
  return kind == ErrorKind::NoSuchProcess || kind == ErrorKind::Denied ? attached : Result<void>();
}

void Follower::follow_launched(Pid pid) {
  processes_[pid].is_new = has_listed_children_ = true;
  root_ = pid;
  launched_ = true;
  if (subprocesses_) tree_.watch_births(root_);
}

void Follower::note_ending(Pid pid, const Followed& process) {
  if (process.refusal) {
    refusal_ = process.refusal;
    ++ended_unread_;
  } else if (process.is_unseen) {
    ++ended_unseen_;
  }
  just_ended_.insert(pid);
}

// False if the process has ended.
bool Follower::probe(Pid pid, Followed& process) {
  const std::uint64_t stamp = tree_.image_signature(pid);
  if (stamp == 0) note_ending(pid, process);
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
  // A process that ends during the search loses its mappings, and so seems not to be Python.
  if (kind == ErrorKind::NotPython && process.is_unseen) process.is_unseen = tree_.image_signature(pid) == 0;
  return true;
}

// True if it is followed from now on.
bool Follower::meet_child(Pid child, Pid parent) {
  const auto known = processes_.find(parent);
  if (known == processes_.end() || child == overlooked_) return false;
  if (subprocesses_ || (launched_ && known->second.target == nullptr)) {
    const bool is_new = has_listed_children_ && wants_more();
    const bool is_unseen = is_new && subprocesses_ && !just_ended_.contains(child) && !ended_earlier_.contains(child);
    const bool is_met = processes_.try_emplace(child, Followed{.is_new = is_new, .is_unseen = is_unseen}).second;
    if (is_met && subprocesses_) tree_.watch_births(parent);
    return is_met;
  }
  if (known->second.target != nullptr) recording_.children_left_out = true;
  return false;
}

// True if it met a process.
bool Follower::search_all() {
  const std::size_t known = processes_.size();
  std::vector<Pid> pending;
  pending.reserve(known);
  for (const auto& [pid, process] : processes_) pending.push_back(pid);
  while (!pending.empty()) {
    const Pid parent = pending.back();
    pending.pop_back();
    for (const Pid child : tree_.children(parent)) {
      if (meet_child(child, parent)) pending.push_back(child);
    }
  }
  return processes_.size() > known;
}

void Follower::find_children(Instant now) {
  const std::optional<std::vector<ProcessTree::Birth>> births = tree_.births();
  if (births) {
    for (const auto& [child, parent, is_fork] : *births) {
      if (meet_child(child, parent) && is_fork && processes_.at(parent).target != nullptr) forks_.push_back(child);
    }
    if (now < next_full_search_ || !wants_more()) return;
  }
  const Instant start = clock_.now();
  if (search_all() && births && has_listed_children_) has_missed_births_ = true;
  if (now < next_full_search_) return;
  const Duration rest = has_missed_births_ ? Duration() : kFullSearchParts * (clock_.now() - start);
  next_full_search_ = now + std::clamp(rest, kFullSearchPeriod, kLongestFullSearchPeriod);
  ended_earlier_ = std::exchange(just_ended_, {});
}

// No budget holds these up: a fork may live for only a few ticks, and to attach to it costs less than the fork did.
void Follower::attach_forks() {
  for (const Pid pid : forks_) {
    if (!probe(pid, processes_.at(pid))) processes_.erase(pid);
  }
  forks_.clear();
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
  const auto probe_all = [&] {
    for (auto entry = processes_.begin(); entry != processes_.end() && wants_more();) {
      const bool alive = entry->second.target != nullptr || probe(entry->first, entry->second);
      entry = alive ? std::next(entry) : processes_.erase(entry);
    }
  };
  const auto list = [&] {
    find_children(now);
    has_listed_children_ = true;
  };
  if (is_waiting() && now - start_ < kStartingTime) {
    starting_.run_if_due(clock_, now, [&] {
      list();
      forks_.clear();
      probe_all();
    });
    return;
  }
  // To list a burst of forks takes long, and no less for being put off. So the budget waits until the forking is over.
  const bool is_forking = now < forking_until_;
  if (is_forking ? now < next_listing_ : !listing_.is_due(now)) return;
  is_forking ? list() : listing_.run(clock_, list);
  next_listing_ = now + kListingPeriod;
  if (!forks_.empty()) forking_until_ = now + kForkingTime;
  attach_forks();
  probing_.run_if_due(clock_, now, probe_all);
}

void Follower::take_last_look() {
  if (!subprocesses_) return;
  for (const ProcessTree::Birth& birth : tree_.births().value_or(std::vector<ProcessTree::Birth>()))
    meet_child(birth.pid, birth.parent);
  for (auto& [pid, process] : processes_) {
    // It may have ended between the attach and its first tick.
    if (process.is_unseen && process.target != nullptr && process.target->was_replaced()) let_go(pid);
    if (process.is_unseen && process.target == nullptr && !process.refusal && tree_.image_signature(pid) == 0)
      note_ending(pid, process);
  }
}

void Follower::let_go(Pid pid) {
  spdlog::debug("process {} no longer runs the Python that we attached to", pid);
  Followed& process = processes_.at(pid);
  note_warnings(process.target->warnings());
  process.target = nullptr;
  process.image_signature = 0;
  --attached_;
  if (owner_.detach(pid)) process.is_unseen = false;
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
  recording_.brief_processes = ended_unseen_;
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
