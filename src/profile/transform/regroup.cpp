#include "profile/transform/regroup.h"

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
    if (grouping.by_thread) find_rooted();
  }

  Profile run() && {
    to_.recording = from_.recording;
    to_.threads = from_.threads;
    to_.sources = from_.sources;
    from_.for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
      to_.add(thread, translate(root_of(thread, stack), stack), count);
    });
    to_.timeline = from_.timeline;
    to_.timeline.rewrite([&](Timeline::Span& span) {
      span.stack = translate(root_of(span.thread, span.stack), span.stack);
      return true;
    });
    return std::move(to_);
  }

 private:
  // A profile that was saved with its stacks rooted must not get its roots twice.
  void find_rooted() {
    const StackTable& stacks = from_.stacks;
    is_rooted_.resize(stacks.stack_count());
    for (StackId id = 1; id < is_rooted_.size(); ++id) {
      const Function& function = stacks.function(stacks.frame(stacks.innermost(id)).function);
      is_rooted_[id] = is_rooted_[stacks.caller(id)] ||
                       (function.kind == FrameKind::Group &&
                        (function.name.starts_with("thread ") || function.name.find(" (thread ") != std::string::npos));
    }
  }

  StackId root_of(ThreadIndex index, StackId stack) {
    if (!grouping_.by_thread || index == kAnyThread || is_rooted_[stack]) return kEmptyStack;
    StackId& root = roots_[index];
    if (root != kEmptyStack) return root;
    const ProfiledThread& thread = from_.threads[index];
    const auto under = [&](StackId caller, std::string label) {
      return to_.stacks.push(caller, to_.stacks.intern_label(FrameKind::Group, std::move(label)));
    };
    if (several_processes_) root = under(root, fmt::format("process {}", thread.pid));
    return root = under(root, thread_text(thread));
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
  std::vector<bool> is_rooted_;
  IntegerMap<StackId> roots_;  // By thread.
  IntegerMap<StackId> translated_;
};

}  // namespace

Profile regroup(const Profile& profile, Grouping grouping) { return Regrouper(profile, grouping).run(); }

}  // namespace pystack
