#include "watch/last_stacks.h"

#include <algorithm>
#include <bit>

#include "base/source_path.h"
#include "base/tag_keys.h"
#include "libraries/worker_timeout.h"
#include "profile/threads.h"
#include "python/inspect/inspector.h"

namespace pystack::watch {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongRequest = 500ms;
constexpr Duration kTimeToExit = 2s;

std::optional<DumpedWait> wait_in(State state) {
  switch (state) {
    case State::Gil: return DumpedWait{WaitKind::Gil, "for the GIL"};
    case State::Lock: return DumpedWait{WaitKind::Lock, "for a lock"};
    case State::Io: return DumpedWait{WaitKind::Io, "for I/O"};
    case State::Sleep: return DumpedWait{WaitKind::Sleep, "in a sleep"};
    case State::Wait: return DumpedWait{WaitKind::Other, "for another thread or process"};
    case State::Idle: return DumpedWait{WaitKind::Other, "for work"};
    default: return std::nullopt;
  }
}

Duration timeout_of(const Subject& subject) {
  constexpr double kLongest = 1e6;
  if (subject.thread == nullptr) return {};
  for (const python::LiveFrame& frame : python::live_frames(subject.thread->chain().frames())) {
    const Function& function = frame.code->function;
    if (function.bare_name() != worker_timeout::kFunction || !is_file(function.file, worker_timeout::kFile)) continue;
    const python::Variables& variables = subject.interpreter->inspector().variables;
    const Address half = variables.find(frame, worker_timeout::kHalfVariable);
    const double seconds = 2 * std::bit_cast<double>(variables.objects().first_member(half));
    if (variables.objects().has_type(half, "float") && seconds > 0 && seconds < kLongest)
      return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
  }
  return {};
}

bool is_in_request(const LastStacks::Sighting& sighting) {
  return sighting.request_start || sighting.timeout > Duration();
}

void note(LastStacks::Thread& thread, const Tick& tick, const Sample& sample, const CallBook& calls) {
  LastStacks::Sighting& now = thread.now;
  const bool has_moved = now.stack != sample.stack || now.state != sample.state;
  if (now.request_start ? sample.call == kNoCall : has_moved) {
    if (now.timeout && is_in_request(now)) thread.long_request = now;
    now.timeout.reset();
  }
  if (has_moved) now.since = tick.now;
  now.stack = sample.stack;
  now.tags = sample.tags;
  now.state = sample.state;
  now.last = tick.now;
  now.requests.clear();
  now.request_start = sample.call != kNoCall ? std::optional(calls.describe(sample.call, now.requests)) : std::nullopt;
  if (!now.timeout && now.age() >= kLongRequest) now.timeout = timeout_of(sample.subject);
}

DumpedThread dumped(Pid tid, const LastStacks::Sighting& sighting, const Profile& profile) {
  Frames frames;
  for (const FrameId id : profile.stacks.frames_of(sighting.stack)) {
    const Frame& frame = profile.stacks.frame(id);
    const Function& function = profile.stacks.function(frame.function);
    frames.push_back({function.kind, function.name, function.file, {}, function.module, function.first_line});
    frames.back().position.line = frame.line;
  }
  DumpedThread thread;
  thread.frames = std::make_shared<Frames>(std::move(frames));
  thread.tid = tid;
  if (std::string name = thread_of(profile.tags, sighting.tags).name; !name.empty()) thread.name = std::move(name);
  thread.running = sighting.state == State::Cpu || sighting.state == State::RunQueue;
  thread.is_idle = sighting.state == State::Idle;
  thread.wait = wait_in(sighting.state);
  for (const TagId id : sighting.requests) {
    const Tag& tag = profile.tags.tag(id);
    const auto* const key = std::ranges::find(kRequestTags.data(), kRequestTags.data() + kRequestTags.size(), tag.key);
    if (key != kRequestTags.data() + kRequestTags.size()) thread.requests.emplace_back(*key, tag.value);
  }
  return thread;
}

}  // namespace

// Threads come in the same order at each tick, so the search for one starts where the last one was found.
void LastStacks::update(const Tick& tick, std::span<const Sample> samples, const CallBook& calls) {
  const auto has_stack = [](const Sample& sample) { return sample.stack != kEmptyStack; };
  if (std::ranges::none_of(samples, has_stack)) return;
  last_tick_ = tick.now;
  ++ticks_;
  next_.clear();
  auto from = threads_.begin();
  for (const Sample& sample : samples) {
    const auto known = std::ranges::find(from, threads_.end(), sample.subject.tid, &Thread::tid);
    const bool is_known = known != threads_.end();
    Thread& thread = next_.emplace_back(is_known ? std::move(*known) : Thread{sample.subject.tid});
    if (is_known) from = known + 1;
    const bool shuts_down = sample.subject.thread != nullptr && sample.subject.thread->is_shutting_down();
    if (has_stack(sample) && !(shuts_down && is_known)) note(thread, tick, sample, calls);
  }
  threads_.swap(next_);
}

void LastStacks::change_tables(StackCopier& copier) {
  const auto change = [&](Sighting& sighting) {
    sighting.stack = copier.copy(sighting.stack);
    sighting.tags = kNoTags;
    sighting.requests.clear();
  };
  for (Thread& thread : threads_) {
    change(thread.now);
    if (thread.long_request) change(*thread.long_request);
  }
}

LastStacks::Account LastStacks::account(const Profile& profile, bool looks_back) const {
  Account account;
  bool has_runner = false;
  for (const Thread& thread : threads_) {
    const bool has_just_ended = looks_back && thread.long_request && !thread.now.request_start &&
                                last_tick_ - thread.long_request->last < kTimeToExit;
    const Sighting& sighting = has_just_ended ? *thread.long_request : thread.now;
    const auto index = static_cast<std::uint32_t>(account.threads.size());
    const bool runs = account.threads.emplace_back(dumped(thread.tid, sighting, profile)).running;
    if (is_in_request(sighting) && sighting.age() > account.request_age) {
      account.request_age = sighting.age();
      // The server's clock starts a moment before we see the request.
      account.has_timed_out = sighting.timeout > Duration() && sighting.age() + kLongRequest / 2 >= sighting.timeout;
      account.culprit = index;
    } else if (runs && !account.request_age && !std::exchange(has_runner, true)) {
      account.culprit = index;
    }
  }
  return account;
}

}  // namespace pystack::watch
