// The tag `state`, from what the kernel and the interpreter show.
#include <algorithm>
#include <array>

#include "python/inspect/inspector.h"
#include "python/inspect/wait_states.h"
#include "record/tags/tag_reader.h"
#include "record/tags/thread_probe.h"

namespace pystack {
namespace {

using Finding = ThreadProbe::Finding;

constexpr std::size_t kFewThreads = 16;
constexpr std::uint64_t kTicksBeforeWatch = 16;
constexpr std::uint64_t kTicksUntilForgotten = 64;
constexpr Duration kThrottlingPeriod = std::chrono::milliseconds(100);

class StateTags final : public TagReader {
 public:
  explicit StateTags(const TagContext& context) : context_(context), target_(context.process.target()) {
    for (std::size_t state = 0; state < tags_.size(); ++state)
      tags_.at(state) = context.profile.tags.intern(kStateTag, kStateNames.at(state));
    // The first perf event of a machine takes the kernel milliseconds, which had better be spent before the first tick.
    context.process.for_each_thread([&](const python::Interpreter& /*interpreter*/, const python::Thread& thread) {
      if (thread.tid() != 0) entry_of(*thread.tid());
    });
    for (const auto& entry : entries_) watch(*entry);
  }

  void before_read() override {
    if (++tick_ % kTicksUntilForgotten == 0) forget_unseen();
    for (const auto& entry : entries_) entry->probe.before_read();
    in_turn_ = entries_.empty() ? nullptr : entries_[tick_ % entries_.size()].get();
  }

  void add_tags(std::span<Sample> samples) override {
    next_ = 0;
    for (Sample& sample : samples) {
      if (sample.subject.is_suspended) {
        read_suspended(sample);
      } else if (sample.subject.tid != 0) {
        read_thread(sample);
      }
      if (context_.options.mode == Mode::Cpu && sample.weight != Duration()) sample.state = State::Cpu;
      sample.tags = context_.profile.tags.with(sample.tags, tags_.at(static_cast<std::size_t>(sample.state)));
    }
  }

  void after_tick(const Clock& /*clock*/, Instant now, bool /*has_slept*/) override {
    if (!has_queued_ || now < next_throttling_check_) return;
    has_queued_ = false;
    next_throttling_check_ = now + kThrottlingPeriod;
    if (std::string warning = target_.throttling(); !warning.empty())
      context_.profile.recording.warnings.insert(std::move(warning));
  }

 private:
  // With hundreds of threads, misses of the cache are much of a tick. So what each tick needs comes first.
  struct Entry {
    Pid tid;
    std::uint64_t tick;                   // The last at which it was seen.
    StackId sampled_stack = kEmptyStack;  // That of its last sample, which may be of a task or have native frames.
    State state = State::Unknown;
    bool is_unchanged = false;
    ThreadProbe probe;

    std::uint64_t ticks_seen = 0;
    bool has_tried_watch = false;
    std::uint64_t copies = 0;  // As `Thread::copies`.
    StackId stack = kEmptyStack;
    State last_wait = State::Unknown;
    std::optional<python::Wait> lock{};
  };

  // Threads mostly come in the same order as at the last tick.
  Entry& entry_of(Pid tid) {
    if (next_ >= entries_.size() || entries_[next_]->tid != tid) {
      const auto [place, is_new] = places_.try_emplace(static_cast<std::uint64_t>(tid), entries_.size());
      if (is_new)
        entries_.push_back(std::make_unique<Entry>(Entry{.tid = tid, .tick = tick_ - 1, .probe = {target_, tid}}));
      next_ = place->second;
    }
    return *entries_[next_++];
  }

  void forget_unseen() {
    if (std::erase_if(entries_, [&](const auto& entry) { return tick_ - entry->tick > kTicksUntilForgotten; }) == 0)
      return;
    places_.clear();
    for (std::size_t place = 0; place < entries_.size(); ++place)
      places_[static_cast<std::uint64_t>(entries_[place]->tid)] = place;
  }

  void watch(Entry& entry) {
    if (!std::exchange(entry.has_tried_watch, true)) entry.probe.start_watch(entries_.size() > kFewThreads);
  }

  // The same stack in the same kind of system call always means the same, but for which lock it is. So this mostly
  // needs no look at the target. `lock` is set if the state is `Lock`.
  State state_of_wait(const Subject& subject, StackId stack, const KernelWait& kernel,
                      std::optional<python::Wait>& lock) {
    const python::Wait* of_task = subject.task != nullptr ? subject.task->wait : nullptr;
    const std::uint64_t kind = of_task != nullptr
                                   ? 16 + static_cast<std::uint64_t>(of_task->kind)
                                   : static_cast<std::uint64_t>(kernel.kind) + (kernel.uninterruptible ? 8 : 0);
    const std::uint64_t key = MixingHash()(stack) + std::hash<std::string_view>()(kernel.call) * 64 + kind;
    const auto known = states_.find(key);
    if (known != states_.end() && (known->second != State::Lock || subject.task != nullptr)) return known->second;
    const std::span<const python::LiveFrame> frames = frames_of(subject, frames_);
    if (frames.empty() || of_task != nullptr)
      return states_[key] =
                 python::state_of_wait(frames, of_task != nullptr ? std::optional(*of_task) : std::nullopt, kernel);
    python::Inspector& inspector = subject.interpreter->inspector();
    lock = inspector.waits.wait_of(frames, kernel);
    const State state = python::state_of_wait(frames, lock, kernel);
    // A wait that ended meanwhile leaves no objects to tell its kind.
    if (!lock && known != states_.end()) return known->second;
    const bool is_sure = lock || kernel.kind != KernelWait::Kind::Futex || state == State::Idle ||
                         (target_.poll_wait(subject.tid) == kernel && ++doubts_[key] >= kLooksAtUnknownFutex);
    if (is_sure) states_[key] = state;
    return state;
  }

  [[nodiscard]] bool waits_for_a_gil(const KernelWait& kernel) const {
    const auto& interpreters = context_.process.runtime().interpreters();
    return std::any_of(interpreters.begin(), interpreters.end(),
                       [&](const auto& interpreter) { return python::waits_for_gil(kernel, *interpreter); });
  }

  State state_after(Finding finding, Entry& entry, Subject subject, bool has_moved) {
    switch (finding) {
      case Finding::OnCpu: return State::Cpu;
      case Finding::InQueue: has_queued_ = true; return State::RunQueue;
      case Finding::JustWoken: return last_waits_.try_emplace(entry.stack, State::Unknown).first->second;
      // If it has moved, it has woken in the microseconds before its stack was read.
      case Finding::AsBefore: return has_moved ? State::Cpu : entry.last_wait;
      case Finding::Blocked: break;
    }
    subject.task = nullptr;  // What blocks is the thread.
    entry.lock.reset();
    const KernelWait& kernel = entry.probe.wait();
    entry.last_wait = waits_for_a_gil(kernel) ? State::Gil : state_of_wait(subject, entry.stack, kernel, entry.lock);
    return last_waits_[entry.stack] = entry.last_wait;
  }

  void update(Entry& entry, const Subject& subject, bool was_seen) {
    const StackId stack = subject.thread != nullptr ? subject.thread->stack() : kEmptyStack;
    const std::uint64_t copies = subject.thread != nullptr ? subject.thread->copies() : 0;
    const bool has_moved = std::exchange(entry.stack, stack) != stack;
    const bool is_copied = std::exchange(entry.copies, copies) != copies;
    if (!was_seen) entry.probe.forget();
    entry.is_unchanged = !has_moved && was_seen && (!is_copied || entry.probe.has_slept());
    const Finding finding = entry.probe.find({subject.runs_python(), has_moved || is_copied, &entry == in_turn_});
    entry.state = state_after(finding, entry, subject, has_moved);
    if (++entry.ticks_seen >= kTicksBeforeWatch + static_cast<std::uint64_t>(subject.tid) % 16) watch(entry);
  }

  void read_thread(Sample& sample) {
    Entry& entry = entry_of(sample.subject.tid);
    if (const std::uint64_t last_tick = std::exchange(entry.tick, tick_); last_tick != tick_) {
      const bool was_seen = last_tick + 1 == tick_;
      const bool is_same = std::exchange(entry.sampled_stack, sample.stack) == sample.stack;
      entry.is_unchanged = was_seen && is_same && entry.probe.sleeps_on(&entry == in_turn_);
      if (!entry.is_unchanged) update(entry, sample.subject, was_seen);
    }
    sample.state = entry.state;
    sample.is_unchanged = entry.is_unchanged;
    sample.wait = entry.state == State::Lock && entry.lock ? &*entry.lock : nullptr;
  }

  void read_suspended(Sample& sample) {
    std::optional<python::Wait> unused;
    sample.state = state_of_wait(sample.subject, sample.stack, {}, unused);
    sample.wait = sample.subject.task->wait;
  }

  // A futex that no object explains may be one whose object could not be read in time.
  static constexpr int kLooksAtUnknownFutex = 8;

  TagContext context_;
  Target& target_;
  std::array<TagId, kStateNames.size()> tags_{};
  std::vector<std::unique_ptr<Entry>> entries_;
  IntegerMap<std::size_t> places_;  // In `entries_`, by the thread's id.
  std::size_t next_ = 0;            // The place after that of the last thread.
  const Entry* in_turn_ = nullptr;
  IntegerMap<State> states_;      // By a hash of the stack and the kind of wait.
  IntegerMap<int> doubts_;        // Likewise.
  IntegerMap<State> last_waits_;  // By stack. It stands for a wait there that was too brief to read.
  std::vector<python::LiveFrame> frames_;
  std::uint64_t tick_ = 1;
  bool has_queued_ = false;  // Since the last check for throttling.
  Instant next_throttling_check_;
};

}  // namespace

std::unique_ptr<TagReader> state_tags(const TagContext& context) { return std::make_unique<StateTags>(context); }

}  // namespace pystack
