#include "record/native_recorder.h"

#include <algorithm>

namespace pystack {
namespace {

using State = native::Threads::State;
using Member = NativeProcess::Member;

bool runs_python(std::span<const Member> members) {
  return std::any_of(members.begin(), members.end(),
                     [](const Member& next) { return next.interpreter->runs_python(*next.state); });
}

}  // namespace

FrameId NativeFrames::stand_in(NativePlace place) {
  const auto [entry, is_new] = stand_ins_.try_emplace(pair_key(place.location, static_cast<std::uint32_t>(place.role)));
  if (is_new) {
    const FunctionId function = profile_.stacks.intern(Function{FrameKind::Native, {}, {}, kNoLine});
    entry.value() = profile_.stacks.intern(Frame{function, static_cast<int>(stand_ins_.size())});
    places_[entry->second] = place;
  }
  return entry->second;
}

void NativeFrames::name_all(Profile& profile) {
  const StackTable& from = profile.stacks;
  StackTable to;
  std::vector<std::vector<FrameId>> frames(from.frame_count());
  for (FrameId id = 0; id < frames.size(); ++id) {
    const Frame& frame = from.frame(id);
    const auto place = places_.find(id);
    for (const auto& [function, line] :
         place != places_.end() ? name_frames(catalog_, place->second, options_.shows_plumbing)
                                : std::vector<native::NamedFrame>{{from.function(frame.function), frame.line}}) {
      frames[id].push_back(to.intern(Frame{to.intern(function), line}));
    }
  }
  std::vector<StackId> stacks(from.stack_count(), kEmptyStack);
  for (StackId id = 1; id < stacks.size(); ++id) {
    stacks[id] = stacks[from.caller(id)];
    for (const FrameId frame : frames[from.innermost(id)]) stacks[id] = to.push(stacks[id], frame);
  }
  profile.replace_stacks(std::move(to), stacks);
}

NativeSample NativeRecorder::merge(Pid tid, const native::Threads::Thread* thread, Members members) {
  NativeSample sample{tid};
  for (const Member& member : members) sample.quality = std::max(sample.quality, member.state->quality());
  if (sample.quality == python::Quality::Lost) return sample;
  for (const MergedFrame& frame : native_.merge(thread, members)) {
    FrameId id = 0;
    if (frame.python != nullptr) {
      id = stacks_.innermost(frame.python->stack);
    } else if (frame.marker != nullptr) {
      const auto [entry, is_new] = markers_.try_emplace(reinterpret_cast<std::uintptr_t>(frame.marker));
      if (is_new) entry.value() = stacks_.intern_label(FrameKind::Marker, frame.marker);
      id = entry->second;
    } else {
      id = frames_.stand_in(frame.native);
    }
    sample.stack = stacks_.push(sample.stack, id);
  }
  sample.is_missed = thread == nullptr || thread->state != State::Fresh;
  if (sample.is_missed) return sample;
  const std::vector<native::NativeFrame>& frames = thread->stack.frames;
  sample.is_broken = thread->stack.stop != native::Stop::Outermost;
  sample.is_scanned = std::any_of(frames.begin(), frames.end(), [](const auto& frame) { return frame.was_scanned; });
  return sample;
}

// False if the thread needs another round.
bool NativeRecorder::settle(native::Threads::Thread& thread, Record& record) {
  if (record.tick == tick_ || thread.state == State::Due || thread.state == State::Ended) return true;
  const Members members = native_.members_of(thread.status.tid);
  std::uint64_t key = 0;
  for (const Member& member : members) key = MixingHash()(key + member.state->stack() + 1);
  // It has woken so lately that only its Python frames show it.
  const bool has_moved = thread.state == State::Kept && (record.tick == 0 || key != record.python_key);
  if (has_moved && native::Threads::retake(thread)) return false;
  if (thread.state != State::Kept) record.sample = merge(thread.status.tid, &thread, members);
  record.python_key = key;
  record.fits_mode = mode_ == Mode::Gil
                         ? runs_python(members)
                         : mode_ == Mode::Wall || thread.status.running || !native_.threads().is_watched(thread);
  record.tick = tick_;
  return true;
}

void NativeRecorder::collect() {
  samples_.clear();
  for (const native::Threads::Thread& thread : native_.threads().all()) {
    const Record& record = records_[static_cast<std::uint64_t>(thread.status.tid)];
    if (record.tick != tick_ || !record.fits_mode || target_.has_ended(thread.status.tid)) continue;
    const Members members = native_.members_of(thread.status.tid);
    samples_.emplace_back(record.sample).state = members.empty() ? nullptr : members[0].state;
  }
  // A thread whose id we cannot tell, or that has started within this tick.
  for (const Member& member : native_.members()) {
    const bool is_wanted = mode_ == Mode::Wall || runs_python({&member, 1});
    if (!is_wanted || member.state->stack() == kEmptyStack || native_.threads().find(member.tid) != nullptr) continue;
    if (target_.has_ended(member.tid)) continue;
    samples_.emplace_back(merge(member.tid, nullptr, {&member, 1})).state = member.state;
  }
}

Read<std::span<const NativeSample>> NativeRecorder::sample() {
  // The first read loads every code object on every stack. That needs no pause.
  if (tick_++ == 0 || mode_ == Mode::Gil) TRY(native_.read_python());
  native_.threads().begin(mode_ == Mode::Cpu);
  if (records_.size() > 2 * native_.threads().all().size() + 64) records_.clear();  // Most of those have ended.
  for (native::Threads::Thread& thread : native_.threads().all()) {
    if (mode_ == Mode::Wall) break;
    const Members members = native_.members_of(thread.status.tid);
    const bool may_run = thread.status.running || native_.threads().is_watched(thread);
    // By the time of its pause, a thread that runs may have taken the GIL.
    thread.is_wanted = mode_ == Mode::Cpu ? may_run : runs_python(members) || (may_run && !members.empty());
  }
  for (bool is_done = false; !is_done;) {
    TRY_SET(is_done, native_.read_round());
    for (native::Threads::Thread& thread : native_.threads().all()) {
      if (thread.is_wanted && !settle(thread, records_[static_cast<std::uint64_t>(thread.status.tid)])) is_done = false;
    }
  }
  collect();
  return samples_;
}

}  // namespace pystack
