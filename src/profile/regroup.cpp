#include "profile/regroup.h"

#include <fmt/format.h>

#include <algorithm>

namespace pystack {
namespace {

class Regrouper {
 public:
  Regrouper(const Profile& from, Grouping grouping) : from_(from), grouping_(grouping) {
    several_processes_ = std::any_of(from.threads.begin() + 1, from.threads.end(),
                                     [&](const ProfiledThread& thread) { return thread.pid != from.threads[1].pid; });
    for (FrameId id = 0; id < from.stacks.frame_count(); ++id) {
      const Frame& frame = from.stacks.frame(id);
      const Function& function = from.stacks.function(frame.function);
      const int line = grouping.by_function ? function.first_line : frame.line;
      frames_.push_back(to_.stacks.intern(Frame{to_.stacks.intern(function), line}));
    }
  }

  Profile run() && {
    to_.recording = from_.recording;
    to_.threads = from_.threads;
    from_.for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
      to_.add(thread, translate(root_of(thread), stack), count);
    });
    return std::move(to_);
  }

 private:
  StackId root_of(ThreadIndex index) {
    if (!grouping_.by_thread || index == kAnyThread) return kEmptyStack;
    const ProfiledThread& thread = from_.threads[index];
    const auto under = [&](StackId root, std::string label) {
      return to_.stacks.push(root, to_.stacks.intern_label(FrameKind::Group, std::move(label)));
    };
    const StackId process =
        several_processes_ ? under(kEmptyStack, fmt::format("process {}", thread.pid)) : kEmptyStack;
    return under(process, thread.name.empty() ? fmt::format("thread {}", thread.tid)
                                              : fmt::format("{} (thread {})", thread.name, thread.tid));
  }

  // Each prefix is translated once, so that many deep stacks cost no more than their tree.
  StackId translate(StackId root, StackId stack) {
    std::vector<StackId> pending;
    StackId result = root;
    for (; stack != kEmptyStack; stack = from_.stacks.caller(stack)) {
      if (const auto known = translated_.find(pair_key(root, stack)); known != translated_.end()) {
        result = known->second;
        break;
      }
      pending.push_back(stack);
    }
    for (auto next = pending.rbegin(); next != pending.rend(); ++next) {
      result = to_.stacks.push(result, frames_[from_.stacks.innermost(*next)]);
      translated_[pair_key(root, *next)] = result;
    }
    return result;
  }

  const Profile& from_;
  Grouping grouping_;
  bool several_processes_;
  Profile to_;
  std::vector<FrameId> frames_;
  IntegerMap<StackId> translated_;
};

}  // namespace

Profile regroup(const Profile& profile, Grouping grouping) { return Regrouper(profile, grouping).run(); }

}  // namespace pystack
