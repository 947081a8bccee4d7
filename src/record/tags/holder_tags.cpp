// The tag `holder`, on a wait for the GIL or a lock: the line at which its holder stands, with that whole stack.
#include <algorithm>

#include "profile/transform/stack_copier.h"
#include "python/inspect/inspector.h"
#include "record/tags/tag_reader.h"

namespace pystack {
namespace {

// To find a lock's holder takes a look at the `with` statements of every thread or task that has moved.
constexpr std::size_t kMaxLooksPerTick = 256;

class HolderTags final : public TagReader {
 public:
  explicit HolderTags(const TagContext& context) : stacks_(context.profile.stacks), tags_(context.profile.tags) {}

  void add_tags(std::span<Sample> samples) override {
    ++tick_;
    bool has_holdings = false;
    for (Sample& sample : samples) {
      if (!has_holder(sample.state) || sample.weight == Duration() || sample.subject.interpreter == nullptr) continue;
      StackId holder = kEmptyStack;
      if (sample.state == State::Gil) {
        const python::Thread* thread = sample.subject.interpreter->gil_holder();
        if (thread != nullptr && thread != sample.subject.thread) holder = thread->stack();
      } else if (sample.wait != nullptr) {
        if (!std::exchange(has_holdings, true)) read_holdings(samples);
        holder = holder_of_lock(sample, samples);
      }
      if (holder != kEmptyStack) sample.tags = tags_.with(sample.tags, tag_for(holder));
    }
  }

 private:
  struct Held {
    std::uint64_t tick = 0;
    std::vector<Address> objects;
  };

  struct Holding {
    Address object;
    const Sample* holder;

    bool operator<(const Holding& other) const { return object < other.object; }
  };

  // A thread's own stack has no native frames, which are not named yet.
  static StackId stack_of(const Sample& sample) {
    return sample.subject.task != nullptr ? sample.stack : sample.subject.thread->stack();
  }

  void read_holdings(std::span<const Sample> samples) {
    holdings_.clear();
    if (held_.size() > 2 * samples.size() + kMaxLooksPerTick) held_.clear();
    std::size_t looks = 0;
    for (const Sample& sample : samples) {
      const Subject& subject = sample.subject;
      if (subject.thread == nullptr || sample.state == State::Idle) continue;
      Held& held = held_[subject.task != nullptr ? subject.task->address : subject.thread->address()];
      if (!sample.is_unchanged || held.tick + 1 != tick_) {
        if (++looks > kMaxLooksPerTick) continue;
        held.objects = subject.interpreter->inspector().waits.holdings_of(frames_of(subject, frames_)).objects;
      }
      held.tick = tick_;
      for (const Address object : held.objects) holdings_.push_back({object, &sample});
    }
    std::sort(holdings_.begin(), holdings_.end());
  }

  [[nodiscard]] StackId holder_of_lock(const Sample& waiter, std::span<const Sample> samples) const {
    const python::Wait& wait = *waiter.wait;
    const auto [first, end] = std::equal_range(holdings_.begin(), holdings_.end(), Holding{wait.object, nullptr});
    // The holders of a semaphore take the blame in turn.
    if (first != end) return stack_of(*first[static_cast<std::ptrdiff_t>(tick_) % (end - first)].holder);
    // A reentrant lock names its owner, who may have taken it without a `with`. But it may have changed hands since the
    // wait began.
    const Address owner = wait.owner == 0 ? 0 : waiter.subject.interpreter->inspector().waits.owner_of(wait);
    const auto holder = std::find_if(samples.begin(), samples.end(), [&](const Sample& next) {
      return !next.subject.is_suspended && next.subject.thread != nullptr &&
             next.subject.thread->state().ident == owner;
    });
    return owner != 0 && holder != samples.end() && &*holder != &waiter ? stack_of(*holder) : kEmptyStack;
  }

  TagId tag_for(StackId stack) {
    const auto [entry, is_new] = tags_by_stack_.try_emplace(stack);
    if (!is_new) return entry->second;
    StackId copy = kEmptyStack;
    for (const FrameId frame : stacks_.frames_of(stack)) {
      const auto [known, is_new_frame] = copied_frames_.try_emplace(frame);
      if (is_new_frame) known.value() = copy_frame(stacks_, frame, tags_.stacks);
      copy = tags_.stacks.push(copy, known->second);
    }
    return entry.value() = tags_.intern(kHolderTag, frame_text(stacks_, stacks_.innermost(stack)), copy);
  }

  const StackTable& stacks_;
  TagTable& tags_;
  std::uint64_t tick_ = 1;
  IntegerMap<Held> held_;          // By the address of the task or the thread state.
  std::vector<Holding> holdings_;  // At this tick, sorted.
  IntegerMap<TagId> tags_by_stack_;
  IntegerMap<FrameId> copied_frames_;
  std::vector<python::LiveFrame> frames_;
};

}  // namespace

std::unique_ptr<TagReader> holder_tags(const TagContext& context) { return std::make_unique<HolderTags>(context); }

}  // namespace pystack
