#include "profile/transform/filter.h"

#include <optional>
#include <string_view>

#include "base/source_path.h"
#include "profile/excerpts.h"
#include "profile/transform/patterns.h"

namespace pystack {
namespace {

// What a function is to the filter. All but the last pass from a frame to its callees.
enum Mark : std::uint8_t { kFocused = 1, kIgnored = 2, kUsers = 4, kLibrary = 8 };

unsigned marks_of(const Function& function, const Filter& filter, bool is_focused, bool is_ignored) {
  const bool is_python = function.kind == FrameKind::Python;
  const bool is_library =
      is_python ? is_in_library(function.file) : function.kind == FrameKind::Native || function.kind == FrameKind::Jit;
  const bool imports =
      function.file.starts_with("<frozen importlib._bootstrap") || is_file(function.file, "importlib/_bootstrap.py");
  return (filter.focus.empty() || is_focused ? kFocused : 0) |
         (is_ignored || (filter.hide_imports && imports) ? kIgnored : 0) |
         (is_library  ? kLibrary
          : is_python ? kUsers
                      : 0);
}

class Sieve {
 public:
  Sieve(const Profile& from, const Filter& filter)
      : from_(from),
        filter_(filter),
        marks_(from.stacks.stack_count(), filter.focus.empty() ? kFocused : 0),
        frames_(from.stacks.frame_count()),
        stacks_(from.stacks.stack_count()) {
    std::vector<unsigned> of_function(from.stacks.function_count());
    const std::vector<bool> focused = matching_functions(filter.focus, from.stacks);
    const std::vector<bool> ignored = matching_functions(filter.ignore, from.stacks);
    for (FunctionId id = 0; id < of_function.size(); ++id) {
      of_function[id] = marks_of(from.stacks.function(id), filter, focused[id], ignored[id]);
    }
    for (StackId id = 1; id < marks_.size(); ++id) {
      marks_[id] = static_cast<std::uint8_t>((marks_[from.stacks.caller(id)] & ~unsigned{kLibrary}) |
                                             of_function[from.stacks.frame(from.stacks.innermost(id)).function]);
    }
    for (const ProfiledThread& thread : from.threads) {
      wanted_.push_back(filter.threads.empty() || matches_thread(filter.threads, thread));
    }
    stacks_[kEmptyStack] = kEmptyStack;
  }

  Profile run() && {
    to_.recording = from_.recording;
    to_.threads = from_.threads;
    from_.for_each([&](ThreadIndex thread, StackId stack, std::uint64_t count) {
      if (keeps(thread, stack)) to_.add(thread, translate(stack), count);
    });
    to_.recording.filtered_out += from_.sample_count() - to_.sample_count();
    to_.timeline = from_.timeline;
    to_.timeline.rewrite([&](Timeline::Span& span) {
      if (!keeps(span.thread, span.stack)) return false;
      span.stack = translate(span.stack);
      return true;
    });
    to_.sources = excerpts_for(to_, from_.sources);
    return std::move(to_);
  }

 private:
  [[nodiscard]] bool keeps(ThreadIndex thread, StackId stack) const {
    return wanted_[thread] && (marks_[stack] & (kFocused | kIgnored)) == kFocused;
  }

  StackId translate(StackId whole) {
    pending_.clear();
    StackId stack = whole;
    for (; !stacks_[stack]; stack = from_.stacks.caller(stack)) pending_.push_back(stack);
    StackId result = *stacks_[stack];
    for (auto next = pending_.rbegin(); next != pending_.rend(); ++next) {
      const bool is_hidden = filter_.hide_libraries && (marks_[*next] & kLibrary) != 0;
      if (!is_hidden) result = to_.stacks.push(result, translate_frame(from_.stacks.innermost(*next)));
      stacks_[*next] = result;
    }
    // No code of the user's is there to take this sample.
    if (filter_.hide_libraries && (marks_[whole] & (kUsers | kLibrary)) == kLibrary) {
      return to_.stacks.push(result, to_.stacks.intern_label(FrameKind::Marker, "<libraries>"));
    }
    return result;
  }

  FrameId translate_frame(FrameId id) {
    const Frame& frame = from_.stacks.frame(id);
    if (!frames_[id]) {
      frames_[id] = to_.stacks.intern(Frame{to_.stacks.intern(from_.stacks.function(frame.function)), frame.line});
    }
    return *frames_[id];
  }

  const Profile& from_;
  const Filter& filter_;
  Profile to_;
  std::vector<bool> wanted_;         // By thread.
  std::vector<std::uint8_t> marks_;  // By stack.
  std::vector<std::optional<FrameId>> frames_;
  std::vector<std::optional<StackId>> stacks_;
  std::vector<StackId> pending_;
};

}  // namespace

Profile filtered(const Profile& profile, const Filter& filter) { return Sieve(profile, filter).run(); }

}  // namespace pystack
