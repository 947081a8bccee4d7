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

// Past these, what earlier periods have left in the tables costs more than to attach again.
constexpr std::size_t kMostStacksKept = 1 << 15;
constexpr std::size_t kMostThreadsKept = 1 << 11;

Recording sequel_of(const Recording& recording) {
  Recording sequel;
  sequel.subject = recording.subject;
  sequel.labels = recording.labels;
  sequel.children_left_out = recording.children_left_out;
  return sequel;
}

}  // namespace

void Take::name_native_frames() {
  if (unnamed) std::exchange(unnamed, nullptr)->name_all(profile);
}

std::unique_ptr<NativeFrames> Follower::new_native_frames() const {
  return options_.native ? std::make_unique<NativeFrames>(*options_.native, profile_) : nullptr;
}

Result<void> Follower::try_attach(Pid pid, Followed& process) {
  TRY_SET(std::unique_ptr<PythonProcess> python, PythonProcess::attach(tree_, pid, profile_.stacks));
  if (native_frames_) TRY(python->check_unwindable());
  Recording& recording = profile_.recording;
  if (recording.subject.empty()) recording.subject = python->target().command_line(options_.secrets);
  if (!std::exchange(process.was_sampled, true)) ++recording.processes;
  if (options_.after_attach) options_.after_attach(pid);
  process.python = python.get();
  process.recorder = std::make_unique<ProcessRecorder>(std::move(python), options_, profile_, native_frames_.get());
  ++recorders_;
  saw_python_ = true;
  return {};
}

Result<void> Follower::attach(Pid pid) {
  TRY_SET(const std::unique_ptr<Target> target, tree_.open(tree_.meant_by(pid)));
  root_ = target->pid();  // It differs if `pid` is a thread's id.
  Result<void> attached = try_attach(root_, processes_[root_]);
  // The first read loads the code of every stack, and would take the time of many ticks. They see its faults again.
  if (attached) std::ignore = processes_[root_].python->sample();
  if (attached || !options_.subprocesses) return attached;
  const ErrorKind kind = attached.error().kind;
  return kind == ErrorKind::NoSuchProcess || kind == ErrorKind::Denied ? attached : Result<void>();
}

void Follower::await(Pid pid) {
  processes_[pid];
  root_ = pid;
  launched_ = true;
}

// False if the process has ended.
bool Follower::probe(Pid pid, Followed& process) {
  const std::uint64_t stamp = tree_.image_stamp(pid);
  if (stamp == 0 && process.refusal) {
    refusal_ = process.refusal;
    ++ended_unread_;
  }
  if (stamp == 0 || stamp == process.image_stamp) return stamp != 0;
  const Result<void> attached = try_attach(pid, process);
  process.refusal.reset();
  if (attached) return true;

  spdlog::trace("{}", attached.error().message);
  const ErrorKind kind = attached.error().kind;
  if (kind == ErrorKind::Denied || kind == ErrorKind::Unsupported || kind == ErrorKind::File)
    process.refusal = attached.error();
  if (kind == ErrorKind::NotRunning) saw_python_ = true;
  if (kind == ErrorKind::NotPython || kind == ErrorKind::Unsupported) process.image_stamp = stamp;
  return true;
}

// True if it is followed from now on.
bool Follower::meet_child(Pid child, Pid parent) {
  const auto known = processes_.find(parent);
  if (known == processes_.end()) return false;
  if (options_.subprocesses || (launched_ && !known->second.recorder)) return processes_.try_emplace(child).second;
  if (known->second.recorder) profile_.recording.children_left_out = true;
  return false;
}

void Follower::find_children(Instant now) {
  const std::optional<std::vector<ProcessTree::Birth>> births = tree_.births();
  if (births && (now < next_full_search_ || !wants_more())) {
    for (const auto& [child, parent] : *births) meet_child(child, parent);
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
    const std::uint64_t stamp = process.recorder ? process.image_stamp : tree_.image_stamp(pid);
    if (stamp != process.image_stamp && runs_python(tree_, pid)) profile_.recording.children_left_out = true;
    entry = process.recorder || stamp != 0 ? std::next(entry) : processes_.erase(entry);
  }
}

void Follower::look_around(Instant now) {
  if (!wants_more()) {
    if (profile_.recording.children_left_out) return;
    noticing_.run_if_due(clock_, now, [&] {
      find_children(now);
      notice_other_pythons();
    });
    return;
  }
  (is_waiting() && now - start_ < kStartingTime ? starting_ : following_).run_if_due(clock_, now, [&] {
    find_children(now);
    for (auto entry = processes_.begin(); entry != processes_.end() && wants_more();) {
      const bool alive = entry->second.recorder || probe(entry->first, entry->second);
      entry = alive ? std::next(entry) : processes_.erase(entry);
    }
  });
}

// The next probe tells whether it has ended, has become another program, or is closed to us.
void Follower::let_go(Pid pid, Followed& process) {
  spdlog::debug("process {} no longer runs the Python that we attached to", pid);
  process.recorder->finish();
  note_warnings(process.recorder->target().warnings());
  process.recorder.reset();
  process.image_stamp = 0;
  --recorders_;
}

void Follower::tick(Instant now) {
  for (auto& [pid, process] : processes_) {
    if (!process.recorder) continue;
    if (!process.recorder->tick(clock_, now)) {
      let_go(pid, process);
    } else if (options_.after_sample) {
      options_.after_sample(*process.python);
    }
  }
}

void Follower::note_warnings(std::vector<std::string> warnings) {
  for (std::string& warning : warnings) profile_.recording.warnings.insert(std::move(warning));
}

void Follower::note_gaps() {
  std::size_t unread = ended_unread_;
  for (const auto& [pid, process] : processes_) {
    if (process.refusal) ++unread;
    if (process.recorder) note_warnings(process.recorder->target().warnings());
  }
  profile_.recording.unread_processes = unread;
  if (options_.subprocesses) note_warnings(tree_.warnings());
}

void Follower::notice_endings() {
  for (auto& [pid, process] : processes_) {
    if (process.recorder && process.recorder->target().was_replaced()) let_go(pid, process);
  }
  note_gaps();
}

void Follower::finish() {
  for (auto& [pid, process] : processes_) {
    if (process.recorder) process.recorder->finish();
  }
  note_gaps();
}

Take Follower::take() {
  for (auto& [pid, process] : processes_) process.recorder.reset();
  recorders_ = 0;
  return {std::exchange(profile_, {}), std::move(native_frames_)};
}

// A recorder holds ids of the profile's tables, so new tables need new recorders.
Take Follower::take_and_attach_again() {
  notice_endings();
  finish();
  std::vector<Pid> sampled;
  for (auto& [pid, process] : processes_) {
    if (process.recorder) sampled.push_back(pid);
    process.image_stamp = process.recorder ? 0 : process.image_stamp;
    process.was_sampled = false;
  }
  Take taken = take();
  ended_unread_ = 0;
  profile_.recording = sequel_of(taken.profile.recording);
  native_frames_ = new_native_frames();
  for (const Pid pid : sampled) probe(pid, processes_[pid]);
  return taken;
}

Take Follower::take_and_go_on() {
  // Native frames are named from the tables that the unwinder uses, so those must leave with them.
  if (native_frames_ || profile_.stacks.stack_count() > kMostStacksKept || profile_.threads.size() > kMostThreadsKept) {
    return take_and_attach_again();
  }
  note_gaps();
  ended_unread_ = 0;
  Take taken{profile_, nullptr};
  profile_.clear_samples();
  profile_.recording = sequel_of(profile_.recording);
  profile_.recording.processes = recorders_;
  for (auto& [pid, process] : processes_) process.was_sampled = process.recorder != nullptr;
  return taken;
}

Profile Follower::copy_so_far() {
  note_gaps();
  Profile copy = profile_;
  if (native_frames_) native_frames_->name_all(copy);
  return copy;
}

std::optional<Error> Follower::failure() const {
  for (const auto& [pid, process] : processes_) {
    if (process.refusal) return process.refusal;
  }
  if (refusal_ || saw_python_) return refusal_;
  if (!launched_) {
    return Error{ErrorKind::NotPython, "neither that process nor any descendant ran Python. " + how_to_list_pythons()};
  }
  if (clock_.now() - start_ < kTooBrief || tree_.image_stamp(root_) != 0) return std::nullopt;
  return Error{ErrorKind::NotPython,
               "neither the command nor any process that it started ran Python. Give a command that does, such as "
               "`-- python app.py`."};
}

}  // namespace pystack
