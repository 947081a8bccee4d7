#include "record/stacks/native_source.h"

#include <algorithm>

namespace pystack {
namespace {

using Copy = native::Threads::State;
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
    quality.lacks_native_frames = quality.lacks_native_frames || frame.flaw == NativeFlaw::Missing;
    quality.lacks_outer_native_frames = quality.lacks_outer_native_frames || frame.flaw == NativeFlaw::Broken;
    quality.has_scanned_native_frame = quality.has_scanned_native_frame || frame.flaw == NativeFlaw::Scanned;
  }
  return sample;
}

std::uint64_t NativeSource::key_of(Members members) {
  std::uint64_t key = 0;
  for (const Member& member : members) key = MixingHash()(key + member.state->stack() + 1);
  return key;
}

// False if the thread needs another round.
bool NativeSource::update(native::Threads::Thread& thread, Cached& cached) {
  if (cached.tick == tick_ || thread.state == Copy::Due || thread.state == Copy::Ended) return true;
  const Members members = native_.members_of(thread.status.tid);
  const std::uint64_t key = key_of(members);
  // It has woken so lately that only its Python frames show it.
  const bool has_moved = thread.state == Copy::Kept && (cached.tick == 0 || key != cached.python_key);
  if (has_moved && native::Threads::retake(thread)) return false;
  if (thread.state != Copy::Kept) cached.sample = merge(&thread, members);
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

void NativeSource::list_threads() {
  native_.threads().begin(mode_ == Mode::Cpu);
  if (cache_.size() > 2 * native_.threads().all().size() + 64) cache_.clear();  // Most of those have ended.
}

Read<void> NativeSource::read_with_pauses() {
  // The first read loads every code object on every stack. That needs no pause.
  if (tick_ == 1 || mode_ == Mode::Gil) TRY(native_.read_python());
  list_threads();
  if (mode_ != Mode::Wall) choose_threads();
  for (bool is_done = false; !is_done;) {
    TRY_SET(is_done, native_.read_round());
    for (native::Threads::Thread& thread : native_.threads().all()) {
      if (thread.is_wanted && !update(thread, cached_of(thread))) is_done = false;
    }
  }
  return {};
}

// The Python stacks are read first and only once, as they are without native frames. To read again those whose native
// frames are hard to get would change the shares.
Read<void> NativeSource::read_without_pauses(Instant now) {
  TRY(native_.read_python());
  list_threads();
  for (native::Threads::Thread& thread : native_.threads().all()) {
    const Members members = native_.members_of(thread.status.tid);
    const Cached& cached = cached_of(thread);
    if (thread.state == Copy::Kept && (cached.tick == 0 || key_of(members) != cached.python_key)) {
      native::Threads::retake(thread);
    }
    if (mode_ == Mode::Gil) thread.is_wanted = runs_python(members);
    if (mode_ == Mode::Cpu) thread.is_wanted = thread.status.running || runs_python(members);
  }
  native_.read_native(now);
  for (native::Threads::Thread& thread : native_.threads().all()) {
    if (thread.is_wanted) update(thread, cached_of(thread));
  }
  return {};
}

Read<void> NativeSource::read(Instant now, std::vector<Sample>& samples) {
  ++tick_;
  TRY(native_.pauses() ? read_with_pauses() : read_without_pauses(now));
  collect(samples);
  return {};
}

}  // namespace pystack
