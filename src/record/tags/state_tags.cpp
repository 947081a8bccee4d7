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

constexpr std::uint64_t kTurnsPerTick = 2;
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
      if (thread.tid() != 0) watch(entry_of(*thread.tid()));
    });
  }

  void before_read() override {
    ++tick_;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      entry->second->probe.before_read();
      entry = tick_ - entry->second->tick > kTicksUntilForgotten ? entries_.erase(entry) : std::next(entry);
    }
    turns_ = entries_.size() / kTurnsPerTick + 1;
    until_turn_ = tick_ % turns_;
  }

  void add_tags(std::span<Sample> samples) override {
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
  struct Entry {
    ThreadProbe probe;
    std::uint64_t tick;  // The last at which it was seen.
    std::uint64_t ticks_seen = 0;
    bool has_tried_watch = false;
    std::uint64_t copies = 0;  // As `Thread::copies`.
    StackId stack = kEmptyStack;
    State state = State::Unknown;
    bool is_unchanged = false;
    State last_wait = State::Unknown;
    std::optional<python::Wait> lock{};
  };

  Entry& entry_of(Pid tid) {
    std::unique_ptr<Entry>& entry = entries_[static_cast<std::uint64_t>(tid)];
    if (!entry) entry = std::make_unique<Entry>(Entry{{target_, tid}, tick_ - 1});
    return *entry;
  }

  static void watch(Entry& entry) {
    if (!std::exchange(entry.has_tried_watch, true)) entry.probe.start_watch();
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

  void read_thread(Sample& sample) {
    const Subject& subject = sample.subject;
    Entry& entry = entry_of(subject.tid);
    if (const std::uint64_t last_tick = std::exchange(entry.tick, tick_); last_tick != tick_) {
      const StackId stack = subject.thread != nullptr ? subject.thread->stack() : kEmptyStack;
      const std::uint64_t copies = subject.thread != nullptr ? subject.thread->copies() : 0;
      const bool has_moved = std::exchange(entry.stack, stack) != stack;
      const bool is_copied = std::exchange(entry.copies, copies) != copies;
      if (last_tick + 1 != tick_) entry.probe.forget();
      entry.is_unchanged = !has_moved && last_tick + 1 == tick_ && (!is_copied || entry.probe.has_slept());
      const bool has_turn = until_turn_ == 0;
      until_turn_ = has_turn ? turns_ - 1 : until_turn_ - 1;
      const Finding finding = entry.probe.find({subject.runs_python(), has_moved || is_copied, has_turn});
      entry.state = state_after(finding, entry, subject, has_moved);
      if (++entry.ticks_seen >= kTicksBeforeWatch + static_cast<std::uint64_t>(subject.tid) % 16) watch(entry);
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
  IntegerMap<std::unique_ptr<Entry>> entries_;  // By the thread's id.
  IntegerMap<State> states_;                    // By a hash of the stack and the kind of wait.
  IntegerMap<int> doubts_;                      // Likewise.
  IntegerMap<State> last_waits_;                // By stack. It stands for a wait there that was too brief to read.
  std::vector<python::LiveFrame> frames_;
  std::uint64_t tick_ = 1;
  std::uint64_t turns_ = 1;
  std::uint64_t until_turn_ = 0;
  bool has_queued_ = false;  // Since the last check for throttling.
  Instant next_throttling_check_;
};

}  // namespace

std::unique_ptr<TagReader> state_tags(const TagContext& context) { return std::make_unique<StateTags>(context); }

}  // namespace pystack
