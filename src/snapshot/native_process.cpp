#include "snapshot/native_process.h"

#include <algorithm>

namespace pystack {
namespace {

using namespace std::chrono_literals;
using State = native::Threads::State;

// A sample costs a thread up to 20 µs, so it gets one for about this much time in which it runs. The ticks between
// them are served by the earlier ones.
constexpr Duration kSamplePeriod = 4ms;

// A stack that lacks frames gets an extra sample at once. Those come in bursts of at most so many, and then at this
// pace.
constexpr int kMostExtraSamples = 64;
constexpr Duration kExtraSamplePeriod = 8ms;

// The first sample of a deep stack or of a new library only tells what the next one needs.
constexpr int kMaxTries = 3;

// Times since the Python stacks were read. After the second, a sample could not be compared with them, so none is
// taken.
constexpr Duration kLate = 1ms;
constexpr Duration kTooLate = 5ms;

// Sampling and unwinding get a third of our time at most, so that a very deep stack does not cost ticks.
constexpr Budget kSamplingBudget(3, 0s, 20ms, 20ms);

}  // namespace

bool NativeProcess::pauses(Target& target, Pausing pausing) {
  return pausing == Pausing::Always || (pausing == Pausing::IfHarmless && target.native_view()->sampler() == nullptr);
}

NativeProcess::NativeProcess(PythonProcess& process, native::Catalog& catalog, Pausing pausing, bool hides_instructions)
    : process_(process),
      pauses_(pauses(process.target(), pausing)),
      threads_(process.target(), *process.target().native_view(), catalog, pauses_),
      merger_(threads_.code(), hides_instructions),
      budget_(kSamplingBudget) {
  StackSampler* sampler = pauses_ ? nullptr : threads_.view().sampler();
  if (sampler != nullptr && sampler->is_available()) sampler_ = sampler;
}

void NativeProcess::list_members() {
  members_.clear();
  process_.for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
    members_.push_back({thread.tid().value_or(0), &interpreter, &thread});
  });
  const auto by_id = [](const Member& a, const Member& b) { return a.tid < b.tid; };
  if (!std::is_sorted(members_.begin(), members_.end(), by_id)) std::sort(members_.begin(), members_.end(), by_id);
}

std::span<const NativeProcess::Member> NativeProcess::members_of(Pid tid) const {
  const auto first =
      std::partition_point(members_.begin(), members_.end(), [&](const Member& next) { return next.tid < tid; });
  return {first, std::find_if(first, members_.end(), [&](const Member& next) { return next.tid != tid; })};
}

Read<void> NativeProcess::read_python() {
  const Read<void> outcome = process_.sample();
  list_members();
  return outcome;
}

// Threads are paused one at a time. If they were paused together, each would stand still until the last one had got a
// CPU on which to stop.
Read<bool> NativeProcess::read_round(const std::function<void(const Member&)>& in_pause) {
  const std::vector<Pid>& planned = threads_.plan(1);
  const Pid tid = planned.empty() ? 0 : planned[0];
  const bool pauses_python = tid != 0 && !members_of(tid).empty();
  Read<void> outcome;
  const auto prefetch = [&] {
    if (pauses_python) process_.prefetch();
    threads_.warm_cache();
    return threads_.confirm();
  };
  const auto copy = [&](std::span<const Pid> stopped) {
    // Python goes first: memory can be read at once, but registers only when the thread has left its CPU.
    if (pauses_python) outcome = process_.sample(stopped);
    threads_.copy(stopped);
    if (!in_pause || !pauses_python || !outcome || stopped.empty()) return;
    list_members();
    for (const Member& member : members_of(stopped[0])) in_pause(member);
  };
  if (tid != 0) process_.target().while_paused(std::ref(prefetch), std::ref(copy));
  if (!pauses_python) outcome = process_.sample();
  list_members();
  TRY(outcome);

  const bool is_done = threads_.unwind();
  const bool has_entered_python = tid != 0 && !pauses_python && !members_of(tid).empty();
  return !(has_entered_python && native::Threads::retake(*threads_.find(tid))) && is_done;
}

// Fills `states_`, and returns whether this is the `Runtime::exiting_thread`.
bool NativeProcess::list_states(const Thread* thread, std::span<const Member> members) {
  states_.clear();
  for (const Member& member : members) states_.push_back(member.state);
  const std::optional<python::ExitingThread>& exiting = process_.runtime().exiting_thread();
  return exiting && thread != nullptr && thread->status.tid == exiting->tid;
}

void NativeProcess::select(const Thread& thread) {
  const std::span<const Member> members = members_of(thread.status.tid);
  const bool is_exiting = list_states(&thread, members);
  sampling_of(thread);  // Each thread that the matcher knows must be listed, so that it can be forgotten.
  matcher_.select(thread.status.tid, states_, members.empty() ? nullptr : &members[0].interpreter->objects(),
                  is_exiting);
}

// The thread must be selected.
void NativeProcess::take_sample(Thread& thread, bool is_late) {
  const Sampled sampled = threads_.take_sample(thread);
  // We may have lost our CPU, or had to load a library, since the Python stacks were read.
  is_late = is_late || std::chrono::steady_clock::now() - last_read_ > kLate;
  if (sampled == Sampled::Unwound) matcher_.add_sample(thread.stack, threads_.sampled_copy(), is_late);
  if (sampled == Sampled::InKernel) matcher_.add_time_in_kernel();
  Sampling& sampling = sampling_of(thread);
  sampling.last = sampled;
  if (sampled != Sampled::Pending) sampling.was_in_kernel = sampled == Sampled::InKernel;
}

bool NativeProcess::may_take_extra(const Thread& thread, Instant now) {
  Instant& paid_until = sampling_of(thread).extra_paid_until;
  if (paid_until > now + kMostExtraSamples * kExtraSamplePeriod) return false;
  paid_until = std::max(paid_until, now) + kExtraSamplePeriod;
  return true;
}

void NativeProcess::sample_due_threads(bool is_urgent) {
  for (int tries = 0; tries < kMaxTries && !due_.empty(); ++tries) {
    if (std::chrono::steady_clock::now() - last_read_ > kTooLate) return;
    for (Thread* thread : due_) {
      if (!threads_.request_sample(*thread)) continue;
      sampling_of(*thread).has_no_cpu = false;
      select(*thread);
      matcher_.note_request();
    }
    sampler_->wait(is_urgent);
    std::erase_if(due_, [&](Thread* thread) {
      select(*thread);
      take_sample(*thread, sampling_of(*thread).has_no_cpu);
      Sampling& sampling = sampling_of(*thread);
      sampling.has_no_cpu = sampling.last == Sampled::Pending;
      return sampling.last != Sampled::Useless;
    });
  }
}

void NativeProcess::forget_ended_threads() {
  if (sampling_.size() <= 2 * threads_.all().size()) return;
  for (auto entry = sampling_.begin(); entry != sampling_.end();) {
    const auto tid = static_cast<Pid>(entry->first);
    const bool has_ended = threads_.find(tid) == nullptr;
    if (has_ended) matcher_.forget(tid);
    entry = has_ended ? sampling_.erase(entry) : std::next(entry);
  }
}

// The Python stacks were read before the threads were polled, and a thread may have blocked in between.
bool NativeProcess::was_blocked_at_read(const Thread& thread) {
  const std::uint64_t progress = thread.status.progress;
  if (std::exchange(sampling_of(thread).blocked_at, progress) == progress) return true;
  select(thread);
  return matcher_.is_unmoved();
}

void NativeProcess::read_native(Instant now, bool samples_all) {
  threads_.code().begin_round();
  forget_ended_threads();
  // Chance decides which ticks get a sample. A fixed pace could favour the start of each burst of work.
  const auto chance = static_cast<double>((now - std::exchange(last_read_, now)).count()) / kSamplePeriod.count();
  const bool is_in_budget = samples_all || budget_.is_due(now);
  bool is_urgent = false;
  due_.clear();
  for (Thread& thread : threads_.all()) {
    if (sampler_ == nullptr || !thread.is_wanted || thread.state != State::Due || !thread.status.running) continue;
    select(thread);
    take_sample(thread, true);
    Sampling& sampling = sampling_of(thread);
    if (sampling.last != Sampled::Pending) sampling.has_no_cpu = false;
    if (!is_in_budget) continue;
    const bool is_extra = !matcher_.has_all_segments() && (samples_all || may_take_extra(thread, now));
    if (!is_extra && !samples_all && std::uniform_real_distribution()(random_) >= chance) continue;
    due_.push_back(&thread);
    is_urgent = is_urgent || is_extra || samples_all || matcher_.relies_on_trust();
  }
  if (!due_.empty()) budget_.run(std::chrono::steady_clock(), [&] { sample_due_threads(is_urgent); });
  threads_.unwind_blocked_threads();
  for (Thread& thread : threads_.all()) {
    if (thread.state == State::Fresh && !was_blocked_at_read(thread)) native::Threads::distrust(thread);
  }
}

bool NativeProcess::may_improve(const Thread& thread) {
  if (thread.state == State::Unstable) return true;
  if (thread.state != State::Unpaused || sampler_ == nullptr || !thread.status.running) return false;
  select(thread);
  return sampling_of(thread).last != Sampled::Unavailable && !matcher_.has_all_segments();
}

const char* NativeProcess::marker_of(const Thread& thread) {
  if (thread.state == State::Unstable) return "<no native frames: thread moved>";
  if (!thread.status.running) return "<no native frames: registers not known>";
  if (sampler_ == nullptr || sampling_of(thread).last == Sampled::Unavailable)
    return "<no native frames: the kernel gives no samples>";
  return sampling_of(thread).was_in_kernel ? kInKernelMarker : kUnmatchedMarker;
}

std::span<const MergedFrame> NativeProcess::merge(const Thread* thread, std::span<const Member> members) {
  if (pauses_ || thread == nullptr || threads_.view().sampler() == nullptr) {
    const bool is_exiting = list_states(thread, members);
    return merger_.merge(thread, states_, is_exiting);
  }
  select(*thread);
  if (thread->state == State::Fresh) return matcher_.merge_blocked(*thread);
  return matcher_.merge(*thread, marker_of(*thread), sampling_of(*thread).has_no_cpu);
}

}  // namespace pystack
