#include "native/threads.h"

#include <algorithm>

namespace pystack::native {
namespace {

constexpr std::size_t kFirstWindow = 32 << 10;
constexpr std::size_t kGrowth = 8;
constexpr std::size_t kRoomToGrow = 64 << 10;  // How much deeper than its last sample a thread may be in the next.

std::uint64_t shape_of(const NativeStack& stack) {
  std::uint64_t shape = 0;
  for (const NativeFrame& frame : stack.frames) shape = MixingHash()(MixingHash()(shape + frame.pc) + frame.sp);
  return shape;
}

}  // namespace

Threads::Thread* Threads::find(Pid tid) {
  const auto thread =
      std::partition_point(threads_.begin(), threads_.end(), [&](const Thread& next) { return next.status.tid < tid; });
  return thread != threads_.end() && thread->status.tid == tid ? &*thread : nullptr;
}

void Threads::begin(bool with_runnable) {
  const std::span<const ThreadStatus> statuses = view_.poll_threads(with_runnable);
  if (!std::equal(statuses.begin(), statuses.end(), threads_.begin(), threads_.end(),
                  [](const ThreadStatus& status, const Thread& thread) { return status.tid == thread.status.tid; })) {
    std::vector<Thread> threads(statuses.size());
    for (std::size_t index = 0; index < statuses.size(); ++index) {
      if (Thread* known = find(statuses[index].tid)) threads[index] = std::move(*known);
    }
    threads_ = std::move(threads);
  }
  for (std::size_t index = 0; index < statuses.size(); ++index) {
    Thread& thread = threads_[index];
    thread.status = statuses[index];
    const bool has_not_run = thread.unwound_at_ != 0 && thread.unwound_at_ == thread.status.progress;
    thread.state = has_not_run ? State::Kept : State::Due;
    thread.is_wanted = true;
    thread.needs_pause_ = false;
    thread.tries_ = 0;
  }
  is_first_round_ = true;
}

bool Threads::retake(Thread& thread) {
  thread.unwound_at_ = 0;
  thread.state = thread.tries_ < kMaxTries ? State::Due : State::Unstable;
  return thread.state == State::Due;
}

const std::vector<Pid>& Threads::plan(std::size_t most) {
  code_.begin_round();
  copied_under_ = code_.version();
  to_pause_.clear();
  for (Thread& thread : threads_) {
    if (thread.state == State::Fresh) thread.state = State::Kept;
    thread.is_planned_ = false;
    if (thread.state != State::Due || !thread.is_wanted || (thread.needs_pause_ && to_pause_.size() == most)) continue;
    thread.copy_ = nullptr;
    const std::optional<ThreadStatus> status = is_first_round_ ? thread.status : view_.status_of(thread.status.tid);
    if (!status) {
      thread.state = State::Ended;
      continue;
    }
    thread.status = *status;
    thread.only_if_running_ = status->running;
    thread.needs_pause_ = status->pc == 0 || (thread.needs_pause_ && !status->pause_is_unsafe);
    const bool is_paused = thread.needs_pause_ && may_pause_ && !status->pause_is_unsafe;
    if (is_paused && to_pause_.size() == most) continue;
    if (is_paused) to_pause_.push_back(status->tid);
    thread.is_planned_ = true;
    ++thread.tries_;
  }
  Thread* watched = std::exchange(is_first_round_, false) && to_pause_.empty() ? find(watched_) : nullptr;
  if (watched != nullptr && watched->is_planned_ && !watched->needs_pause_) {
    watched->needs_pause_ = watched->only_if_running_ = true;
    to_pause_.push_back(watched_);
  }
  copies_.resize(std::max(copies_.size(), to_pause_.size()));
  return to_pause_;
}

void Threads::copy_stack(const Thread& thread, Address sp, StackCopy& copy, std::size_t below_sp) {
  const auto copy_part = [&](std::size_t index, Address anchor, std::size_t below) {
    const bool knows_top = anchor < thread.top_ && thread.top_ - anchor <= kMaxStackSize;
    const Address end = knows_top ? thread.top_ : anchor + std::max(thread.window_, kFirstWindow);
    if (anchor <= below || anchor >= end) return copy.clear(index);
    copy.read(target_, index, anchor - below, anchor, end);
  };
  copy_part(0, sp, below_sp);
  copy_part(1, thread.other_stack_, kFirstWindow);
}

void Threads::warm_cache() {
  auto copy = copies_.begin();
  for (const Pid tid : to_pause_) {
    const Thread& thread = *find(tid);
    if (thread.top_ != 0) copy_stack(thread, thread.registers_.sp(), *copy++);
  }
}

const std::vector<Pid>& Threads::confirm() {
  std::erase_if(to_pause_, [&](Pid tid) {
    Thread& thread = *find(tid);
    const std::optional<ThreadStatus> status = thread.only_if_running_ ? view_.status_of(tid) : std::nullopt;
    if (!status) return false;
    thread.status = *status;
    thread.needs_pause_ = status->pc == 0;
    return !thread.needs_pause_;
  });
  return to_pause_;
}

void Threads::copy(std::span<const Pid> stopped) {
  auto copy = copies_.begin();
  for (const Pid tid : stopped) {
    Thread* thread = find(tid);
    const bool was_planned = std::binary_search(to_pause_.begin(), to_pause_.end(), tid);
    const std::optional<cpu::Registers> registers = was_planned ? view_.registers_of(tid) : std::nullopt;
    if (!registers) continue;
    watched_ = tid;
    thread->registers_ = *registers;
    copy_stack(*thread, registers->sp(), *copy);
    thread->copy_ = &*copy++;
  }
}

// If the unwind needed memory outside the copy, extends what will be copied next time. Returns whether a retry may
// help.
bool Threads::widen(Thread& thread, const StackCopy& copy) {
  const Address wanted = thread.stack.wanted;
  if (wanted == 0 || thread.stack.stop == Stop::Outermost) return false;
  for (std::size_t index = 0; index < 2; ++index) {
    const StackCopy::Part& part = copy.part(index);
    if (part.ends_at_hole || wanted < part.begin || wanted - part.begin > kMaxStackSize) continue;
    const std::size_t size = part.end - part.begin;
    if (size >= kMaxStackSize) return false;
    if (thread.top_ == part.end) thread.top_ = 0;
    thread.window_ = std::min(std::max(size, kFirstWindow) * kGrowth, kMaxStackSize);
    return true;
  }
  return thread.stack.stop == Stop::NeedsStack && std::exchange(thread.other_stack_, wanted) != wanted;
}

// Whether the code on the stack is still what it was when the map had that version.
bool Threads::has_current_code(const NativeStack& stack, std::uint64_t version) {
  return code_.verify(stack.frames) && code_.version() == version;
}

Threads::State Threads::conclude(Thread& thread, const StackCopy& copy) {
  const NativeStack& stack = thread.stack;
  const bool knows_all_code = !stack.met_unknown || code_.refresh();
  if (!has_current_code(stack, copied_under_)) return State::Due;
  if (stack.stop == Stop::Outermost) {
    const NativeFrame& first = stack.frames.back();
    thread.top_ = first.sp + cpu::kFrameRecord;
    thread.window_ = 0;
    if (first.sp >= copy.part(0).begin && first.sp <= copy.part(0).end) thread.other_stack_ = 0;
  }
  thread.unwound_at_ = knows_all_code ? thread.status.progress : 0;
  return State::Fresh;
}

Threads::State Threads::unwind_blocked(Thread& thread) {
  const ThreadStatus status = thread.status;
  const auto unwind_from = [&](const cpu::Registers& registers, bool can_get_registers) {
    for (int tries = 0; tries == 0 || (tries < kMaxTries && widen(thread, unpaused_copy_)); ++tries) {
      copy_stack(thread, status.sp, unpaused_copy_);
      native::unwind(code_, registers, unpaused_copy_, can_get_registers, thread.stack);
    }
  };
  const bool can_pause = may_pause_ && !status.pause_is_unsafe && thread.tries_ < kMaxTries;
  unwind_from(cpu::registers_at(status.pc, status.sp), can_pause);
  if (can_pause && thread.stack.stop == Stop::NeedsRegister) {
    const std::uint64_t shape = shape_of(thread.stack);
    if (std::exchange(thread.shape_, shape) != shape) thread.blocked_registers_.reset();
    thread.needs_pause_ = !thread.blocked_registers_;
    if (thread.needs_pause_) return State::Due;
    unwind_from(*thread.blocked_registers_, false);
  }
  const std::optional<ThreadStatus> after = view_.status_of(status.tid);
  if (!after) return State::Ended;
  if (after->progress == status.progress) return conclude(thread, unpaused_copy_);
  thread.needs_pause_ = may_pause_ && thread.tries_ > 1;  // It wakes too often to be copied while it sleeps.
  return may_pause_ ? State::Due : State::Unstable;
}

Threads::State Threads::unwind_paused(Thread& thread) {
  const bool is_blocked = thread.status.pc != 0;
  if (thread.copy_ == nullptr) {
    const std::optional<ThreadStatus> status = view_.status_of(thread.status.tid);
    if (!status) return State::Ended;
    if (!is_blocked && (!may_pause_ || thread.status.is_unchecked)) return State::Unpaused;
    if (!is_blocked && thread.status.pause_is_unsafe) return State::PauseUnsafe;
    // The thread was not paused. It may have blocked at the last moment, or the pause may have turned out to be unsafe.
    if (!is_blocked)
      return status->pause_is_unsafe || status->pc != 0 || thread.tries_ == 1 ? State::Due : State::Unpaused;
    thread.status.pause_is_unsafe = true;
    return unwind_blocked(thread);
  }
  if (thread.status.pc - thread.registers_.pc() <= cpu::kLinuxRewind && thread.registers_.sp() == thread.status.sp) {
    thread.blocked_registers_ = thread.registers_;
  }
  native::unwind(code_, thread.registers_, *thread.copy_, false, thread.stack);
  if (widen(thread, *thread.copy_) && thread.tries_ < kMaxTries) return State::Due;
  return conclude(thread, *thread.copy_);
}

bool Threads::unwind() {
  bool is_done = true;
  for (Thread& thread : threads_) {
    if (thread.is_planned_) thread.state = thread.needs_pause_ ? unwind_paused(thread) : unwind_blocked(thread);
    if (thread.state == State::Due && thread.is_wanted && retake(thread)) is_done = false;
  }
  return is_done;
}

void Threads::distrust(Thread& thread) {
  thread.unwound_at_ = 0;
  thread.state = State::Unstable;
}

void Threads::unwind_blocked_threads() {
  for (Thread& thread : threads_) {
    if (thread.state != State::Due || !thread.is_wanted) continue;
    if (thread.status.pc == 0) thread.state = State::Unpaused;
    // It stays `Due` only if the map of code has changed. It has not run then, so what the caller has read still holds.
    while (thread.state == State::Due && retake(thread)) {
      ++thread.tries_;
      copied_under_ = code_.version();
      thread.state = unwind_blocked(thread);
    }
  }
}

bool Threads::request_sample(Thread& thread) {
  if (thread.deep_sp_ != 0 && !thread.before_request_) {
    thread.before_request_ = std::make_unique<StackCopy>();
    copy_stack(thread, thread.deep_sp_, *thread.before_request_, kRoomToGrow);
  }
  if (!view_.sampler()->request(thread.status.tid)) return false;
  thread.requested_under_ = code_.version();
  return true;
}

// The kernel copies only the innermost part of a stack, so the rest comes from the thread's memory. That is read before
// and after the sample, and counts only if both give the same frames with the same registers. Returns false if the copy
// from before is lacking or too short.
bool Threads::unwind_beyond(Thread& thread, const StackSample& sample) {
  const Address sp = sample.registers.sp();
  const auto unwind_with = [&](StackCopy& copy, NativeStack& stack) {
    if (!copy.overwrite(sp, sample.stack)) return false;
    native::unwind(code_, sample.registers, copy, false, stack);
    return true;
  };
  thread.window_ = std::max(thread.window_, 2 * sample.stack.size());
  for (int tries = 0; tries == 0 || (tries < kMaxTries && widen(thread, unpaused_copy_)); ++tries) {
    copy_stack(thread, sp, unpaused_copy_);
    if (!unwind_with(unpaused_copy_, thread.stack)) break;
  }
  if (thread.stack.stop == Stop::Outermost) thread.top_ = thread.stack.frames.back().sp + cpu::kFrameRecord;
  const bool has_copy = thread.before_request_ && unwind_with(*thread.before_request_, other_unwind_);
  if (!has_copy || (other_unwind_.stop == Stop::NeedsStack && thread.stack.stop != Stop::NeedsStack)) return false;
  if (other_unwind_.frames == thread.stack.frames) return true;
  unpaused_copy_.assign(sp, sample.stack);
  native::unwind(code_, sample.registers, unpaused_copy_, false, thread.stack);
  thread.stack.stop = Stop::Changed;
  return true;
}

Threads::Sampled Threads::take_sample(Thread& thread) {
  StackSample sample;
  switch (view_.sampler()->take(thread.status.tid, sample)) {
    case StackSampler::Outcome::Pending: return Sampled::Pending;
    case StackSampler::Outcome::InKernel: return Sampled::InKernel;
    case StackSampler::Outcome::Unavailable: return Sampled::Unavailable;
    case StackSampler::Outcome::Taken: break;
  }
  const NativeStack& stack = thread.stack;
  unpaused_copy_.assign(sample.registers.sp(), sample.stack);
  native::unwind(code_, sample.registers, unpaused_copy_, false, thread.stack);
  const bool is_deep = stack.stop != Stop::Outermost && stack.wanted != 0;
  thread.deep_sp_ = is_deep ? sample.registers.sp() : 0;
  const bool is_unwound = !is_deep || unwind_beyond(thread, sample);
  thread.before_request_.reset();
  if (stack.met_unknown) code_.refresh();
  return is_unwound && has_current_code(stack, thread.requested_under_) ? Sampled::Unwound : Sampled::Useless;
}

}  // namespace pystack::native
