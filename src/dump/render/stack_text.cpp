#include "dump/render/stack_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/source_path.h"
#include "base/text.h"
#include "dump/diagnosis/phrases.h"
#include "dump/render/folding.h"
#include "dump/render/locals_text.h"

namespace pystack {
namespace {

using Iterator = Frames::const_iterator;

constexpr std::size_t kRepeatsShown = 3;
constexpr std::size_t kLibrariesNamed = 4;

class StackWriter {
 public:
  StackWriter(std::span<const Member> members, const std::string& indent, TextStyle style)
      : dump_(members[0].graph->dump()),
        activity_(members[0].activity()),
        locals_(members),
        indent_(indent),
        style_(style) {}

  std::string write() && {
    const Frames& frames = *activity_.frames;
    const std::vector<bool> folded = style_.full ? std::vector<bool>(frames.size()) : folded_frames(frames);
    for (auto first = folded.begin(); first != folded.end();) {
      const auto last = std::find(first, folded.end(), !*first);
      const auto begin = frames.begin() + (first - folded.begin());
      *first ? fold(begin, begin + (last - first)) : write_frames(begin, begin + (last - first));
      first = last;
    }
    if (!activity_.error.empty() || frames.empty())
      line("[" + (activity_.error.empty() ? "no Python frames" : activity_.error) + "]");
    if (const std::string note = frames.empty() ? "" : locals_.note(); !note.empty())
      line(style_.faint("[" + note + "]"));
    return std::move(text_);
  }

 private:
  void line(const std::string& text) { text_.append(indent_).append(text) += '\n'; }

  void write_frame(const DumpedFrame& frame, const std::vector<std::string>& variables) {
    if (frame.kind != FrameKind::Python) {
      return line(
          printable(frame_text({frame.kind, frame.function, frame.file, kNoLine, frame.module}, frame.position.line)));
    }
    const auto shade = [&](const std::string& text) { return is_in_library(frame.file) ? style_.faint(text) : text; };
    const std::string number = frame.position.line < 0 ? "" : fmt::format(", line {}", frame.position.line);
    line(shade(fmt::format("File \"{}\"{}, in {}", printable(frame.file), number, printable(frame.function))));
    if (const std::string source = source_of(dump_, frame); !source.empty()) line("  " + shade(source));
    for (const std::string& variable : variables) line("    " + variable);
  }

  void write_frames(Iterator first, Iterator last) {
    std::vector<std::string> variables;
    std::size_t repeats = 0;
    const auto end_repeats = [&] {
      const std::size_t more = std::max(std::exchange(repeats, 0), kRepeatsShown) - kRepeatsShown;
      if (more > 0) line(fmt::format("[Previous line repeated {} more time{}]", more, more == 1 ? "" : "s"));
    };
    for (auto frame = first; frame != last; ++frame) {
      std::vector<std::string> next;
      if (frame->kind == FrameKind::Python) next = locals_.lines_of(python_frames_++);
      if (style_.full || frame == first || *frame != frame[-1] || next != variables) end_repeats();
      variables = std::move(next);
      if (++repeats <= kRepeatsShown) write_frame(*frame, variables);
    }
    end_repeats();
  }

  void fold(Iterator first, Iterator last) {
    python_frames_ += static_cast<std::size_t>(last - first);
    std::vector<std::string> libraries;
    for (auto frame = first; frame != last && libraries.size() <= kLibrariesNamed; ++frame) {
      const std::string library = printable(library_of(frame->file));
      if (std::count(libraries.begin(), libraries.end(), library) == 0) libraries.push_back(library);
    }
    if (libraries.size() > kLibrariesNamed) libraries.back() = "…";
    line(style_.faint(fmt::format("[{} frames in {}]", last - first, fmt::join(libraries, ", "))));
  }

  const Dump& dump_;
  const Activity& activity_;
  LocalsText locals_;
  std::size_t python_frames_ = 0;  // Written or folded so far.
  const std::string& indent_;
  TextStyle style_;
  std::string text_;
};

}  // namespace

std::string stack_text(std::span<const Member> members, const std::string& indent, TextStyle style) {
  return StackWriter(members, indent, style).write();
}

}  // namespace pystack
