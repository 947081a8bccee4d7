#include "record/stacks/native_source.h"

#include <algorithm>

namespace pystack {
namespace {

using State = native::Threads::State;
using Member = NativeProcess::Member;

bool runs_python(std::span<const Member> members) {
  return std::any_of(members.begin(), members.end(),
                     [](const Member& next) { return next.interpreter->runs_python(*next.state); });
}

// Of a thread's states in several interpreters, the one that runs Python stands for it.
Subject subject_for(Pid tid, std::span<const Member> members) {
  Subject subject{Subject::Kind::NativeThread, tid};
  for (const Member& member : members) {
    if (!subject.runs_python()) subject = {Subject::Kind::NativeThread, tid, member.interpreter, member.state};
  }
  return subject;
}

}  // namespace

Sample NativeSource::merge(const native::Threads::Thread* thread, Members members) {
  Sample sample;
  Quality& quality = sample.quality;
  for (const Member& member : members) quality.python = std::max(quality.python, member.state->quality());
  if (quality.python == python::Quality::Lost) return sample;
  const auto& exiting = runtime_.exiting_thread();
  if (exiting && thread != nullptr && thread->status.tid == exiting->tid) sample.stack = exiting->stack;
  for (const MergedFrame& frame : native_.merge(thread, members)) {
    FrameId id = 0;
    if (frame.python != nullptr) {
      id = stacks_.innermost(frame.python->stack);
    } else if (frame.marker != nullptr) {
      const auto [entry, is_new] = markers_.try_emplace(reinterpret_cast<std::uintptr_t>(frame.marker));
      if (is_new) entry.value() = stacks_.intern_label(FrameKind::Marker, frame.marker);
      id = entry->second;
    } else {
      id = frames_.placeholder(frame.native, stacks_);
    }
    sample.stack = stacks_.push(sample.stack, id);
  }
  quality.lacks_native_frames = thread == nullptr || thread->state != State::Fresh;
  if (quality.lacks_native_frames) return sample;
  const std::vector<native::NativeFrame>& frames = thread->stack.frames;
  quality.lacks_outer_native_frames = thread->stack.stop != native::Stop::Outermost;
  quality.has_scanned_native_frame =
      std::any_of(frames.begin(), frames.end(), [](const auto& frame) { return frame.was_scanned; });
  return sample;
}

// False if the thread needs another round.
bool NativeSource::update(native::Threads::Thread& thread, Cached& cached) {
  if (cached.tick == tick_ || thread.state == State::Due || thread.state == State::Ended) return true;
  const Members members = native_.members_of(thread.status.tid);
  std::uint64_t key = 0;
  for (const Member& member : members) key = MixingHash()(key + member.state->stack() + 1);
  // It has woken so lately that only its Python frames show it.
  const bool has_moved = thread.state == State::Kept && (cached.tick == 0 || key != cached.python_key);
  if (has_moved && native::Threads::retake(thread)) return false;
  if (thread.state != State::Kept) cached.sample = merge(&thread, members);
  cached.python_key = key;
  cached.tick = tick_;
  return true;
}

void NativeSource::collect(std::vector<Sample>& samples) {
  for (const native::Threads::Thread& thread : native_.threads().all()) {
    const Pid tid = thread.status.tid;
    const Cached& cached = cache_[static_cast<std::uint64_t>(tid)];
    if (cached.tick != tick_ || target_.has_ended(tid)) continue;
    samples.emplace_back(cached.sample).subject = subject_for(tid, native_.members_of(tid));
  }
  // A thread whose id we cannot tell, or that has started within this tick.
  for (const Member& member : native_.members()) {
    if (member.state->stack() == kEmptyStack || native_.threads().find(member.tid) != nullptr) continue;
    if (target_.has_ended(member.tid)) continue;
    samples.emplace_back(merge(nullptr, {&member, 1})).subject = subject_for(member.tid, {&member, 1});
  }
}

void NativeSource::choose_threads() {
  for (native::Threads::Thread& thread : native_.threads().all()) {
    const Members members = native_.members_of(thread.status.tid);
    const bool may_run = thread.status.running || native_.threads().is_watched(thread);
    // By the time of its pause, a thread that runs may have taken the GIL.
    thread.is_wanted = mode_ == Mode::Cpu ? may_run : runs_python(members) || (may_run && !members.empty());
  }
}

Read<void> NativeSource::read(Instant /*now*/, std::vector<Sample>& samples) {
  // The first read loads every code object on every stack. That needs no pause.
  if (tick_++ == 0 || mode_ == Mode::Gil) TRY(native_.read_python());
  native_.threads().begin(mode_ == Mode::Cpu);
  if (cache_.size() > 2 * native_.threads().all().size() + 64) cache_.clear();  // Most of those have ended.
  if (mode_ != Mode::Wall) choose_threads();
  for (bool is_done = false; !is_done;) {
    TRY_SET(is_done, native_.read_round());
    for (native::Threads::Thread& thread : native_.threads().all()) {
      if (thread.is_wanted && !update(thread, cache_[static_cast<std::uint64_t>(thread.status.tid)])) is_done = false;
    }
  }
  collect(samples);
  return {};
}

}  // namespace pystack
