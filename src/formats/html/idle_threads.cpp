#include "formats/html/idle_threads.h"

#include "formats/text/idle_pools.h"
#include "libraries/idle.h"

namespace pystack {
namespace {

constexpr double kIdleShare = 0.99;

NamedFunction named(const Function& function) { return {function.name, function.file}; }

Blocking blocking_at(const Profile& profile, const Frame& frame) {
  const Function& function = profile.stacks.function(frame.function);
  if (const Blocking blocking = blocking_in(named(function)); blocking != Blocking::None) return blocking;
  const auto excerpt = profile.sources.find(function.file);
  if (excerpt == profile.sources.end()) return Blocking::None;
  const auto line = excerpt->second.find(frame.line);
  return line != excerpt->second.end() && only_sleeps(line->second) ? Blocking::Other : Blocking::None;
}

class IdleStacks {
 public:
  explicit IdleStacks(const Profile& profile) : stacks_(profile.stacks), in_idle_pool_(find_idle_pool_stacks(profile)) {
    for (FrameId id = 0; id < stacks_.frame_count(); ++id) blocking_.push_back(blocking_at(profile, stacks_.frame(id)));
  }

  [[nodiscard]] bool is_idle(StackId stack, bool of_main_thread) const {
    if (in_idle_pool_[stack]) return !of_main_thread;
    stack = skip_native(stack);
    if (stack == kEmptyStack) return false;
    const Blocking blocking = blocking_[stacks_.innermost(stack)];
    if (blocking == Blocking::None) return false;
    return !of_main_thread || blocking == Blocking::Join || awaits_pool_job(stack);
  }

 private:
  // A pool's loop is at most this many Python frames above the function in which it blocks.
  static constexpr int kMostFramesToPoolLoop = 6;

  [[nodiscard]] const Function& innermost(StackId stack) const {
    return stacks_.function(stacks_.frame(stacks_.innermost(stack)).function);
  }

  [[nodiscard]] StackId skip_native(StackId stack) const {
    while (stack != kEmptyStack && innermost(stack).kind == FrameKind::Native) stack = stacks_.caller(stack);
    return stack;
  }

  [[nodiscard]] bool awaits_pool_job(StackId stack) const {
    for (int step = 0; step < kMostFramesToPoolLoop; ++step) {
      const StackId caller = skip_native(stacks_.caller(stack));
      if (caller == kEmptyStack) break;
      if (fetches_pool_job(named(innermost(caller)), named(innermost(stack)))) return true;
      stack = caller;
    }
    return false;
  }

  const StackTable& stacks_;
  std::vector<bool> in_idle_pool_;
  std::vector<Blocking> blocking_;  // Indexed by FrameId.
};

}  // namespace

std::vector<ProfiledThread> find_idle_threads(const Profile& profile) {
  const Recording& recording = profile.recording;
  if (recording.is_timed() && (recording.mode == Mode::Cpu || recording.mode == Mode::Gil)) return {};
  const ThreadList list(profile);
  const IdleStacks stacks(profile);
  std::vector<Weight> all(list.threads.size());
  std::vector<Weight> idle(list.threads.size());
  profile.for_each([&](SampleKey key, Tally tally) {
    const std::size_t thread = list.index_of[key.tags];
    all[thread] += tally.weight;
    if (stacks.is_idle(key.stack, list.threads[thread].is_main)) idle[thread] += tally.weight;
  });
  std::vector<ProfiledThread> found;
  for (std::size_t thread = 0; thread < all.size(); ++thread) {
    if (all[thread] > 0 && idle[thread] >= kIdleShare * all[thread]) found.push_back(list.threads[thread]);
  }
  return found;
}

}  // namespace pystack
