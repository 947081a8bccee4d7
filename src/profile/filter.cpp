#include "profile/filter.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "base/source_path.h"
#include "base/text.h"
#include "profile/excerpts.h"

namespace pystack {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool glob_matches(std::string_view pattern, std::string_view text) {
  std::size_t at = 0;
  std::size_t star = kNowhere;  // The last one seen, and where the text that it stands for ends.
  std::size_t star_end = 0;
  for (std::size_t next = 0; next < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      star_end = next;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == text[next])) {
      ++at;
      ++next;
    } else if (star != kNowhere) {
      at = star + 1;
      next = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == kNowhere;
}

// Whether the pattern matches the text, or what follows one of its separators.
bool matches_end(const std::string& pattern, const std::string& text, std::string_view separator) {
  return glob_matches(pattern, text) || glob_matches("*" + std::string(separator) + pattern, text);
}

// Only by its import path, so that `lib` or `python3*` do not match every library.
bool matches_module(std::string pattern, const std::string& file, bool may_be_folder) {
  std::string path = printable(with_slashes(import_path(file)));
  if (path.starts_with("<frozen ") && path.ends_with('>')) {
    path = path.substr(8, path.size() - 9);
    std::replace(path.begin(), path.end(), '.', '/');
    path += ".py";
  }
  // With a wildcard at its end, a pattern that is meant for functions would match most folders.
  if (pattern.ends_with('*') && !pattern.ends_with(".*")) return false;
  std::replace(pattern.begin(), pattern.end(), '.', '/');
  return matches_end(pattern + ".py", path, "/") || (may_be_folder && matches_end(pattern + "/*", path, "/"));
}

bool matches_name(const std::string& pattern, const std::string& name) {
  return matches_end(pattern, name, ".") || matches_end(pattern, name, "::");
}

bool matches_name_in_module(const std::string& pattern, const std::string& name, const std::string& file) {
  for (std::size_t dot = pattern.find('.'); dot != kNowhere; dot = pattern.find('.', dot + 1)) {
    if (matches_name(pattern.substr(dot + 1), name) && matches_module(pattern.substr(0, dot), file, true)) return true;
  }
  return false;
}

// By function.
std::vector<bool> matching(const std::vector<std::string>& patterns, const StackTable& stacks) {
  std::vector<bool> found(stacks.function_count());
  for (const std::string& given : patterns) {
    const std::string pattern = printable(given);
    bool names_function = false;
    for (FunctionId id = 0; id < found.size(); ++id) {
      if (matches_name(pattern, printable(stacks.function(id).name))) found[id] = names_function = true;
    }
    const bool names_file = given.find_first_of("./\\<") != kNowhere;
    const std::string path_pattern = printable(with_slashes(given));
    for (FunctionId id = 0; id < found.size(); ++id) {
      const Function& function = stacks.function(id);
      if (!function.module.empty() && glob_matches(pattern, printable(function.module))) found[id] = true;
      if (found[id] || function.file.empty()) continue;
      const std::string& file = function.file;
      // Only in a library do we know that a folder is a package, rather than the place of the whole program.
      found[id] = (names_file && matches_end(path_pattern, printable(with_slashes(file)), "/")) ||
                  matches_module(pattern, file, !names_function || is_in_library(file)) ||
                  (!names_function && matches_name_in_module(pattern, printable(function.name), file));
    }
  }
  return found;
}

bool matches(const std::vector<std::string>& patterns, const ProfiledThread& thread) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return glob_matches(printable(pattern), printable(thread.name)) ||
           (thread.tid != 0 && pattern == std::to_string(thread.tid));
  });
}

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
    const std::vector<bool> focused = matching(filter.focus, from.stacks);
    const std::vector<bool> ignored = matching(filter.ignore, from.stacks);
    for (FunctionId id = 0; id < of_function.size(); ++id) {
      of_function[id] = marks_of(from.stacks.function(id), filter, focused[id], ignored[id]);
    }
    for (StackId id = 1; id < marks_.size(); ++id) {
      marks_[id] = static_cast<std::uint8_t>((marks_[from.stacks.caller(id)] & ~unsigned{kLibrary}) |
                                             of_function[from.stacks.frame(from.stacks.innermost(id)).function]);
    }
    for (const ProfiledThread& thread : from.threads) {
      wanted_.push_back(filter.threads.empty() || matches(filter.threads, thread));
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
