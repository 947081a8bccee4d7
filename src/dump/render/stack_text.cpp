#include "dump/render/stack_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/source_path.h"
#include "base/text.h"
#include "dump/diagnosis/phrases.h"

namespace pystack {
namespace {

using Iterator = Frames::const_iterator;

constexpr std::ptrdiff_t kRepeatsShown = 3;
constexpr std::ptrdiff_t kFewestFolded = 2;
constexpr std::size_t kLibrariesNamed = 4;

// "asyncio" for ".../lib/python3.12/asyncio/tasks.py", and "threading" for ".../threading.py".
std::string_view library_of(std::string_view file) {
  constexpr std::string_view kFrozen = "<frozen ";
  file = file.starts_with(kFrozen) ? file.substr(kFrozen.size()) : import_path(file);
  return file.substr(0, file.find_first_of("/\\.>"));
}

bool is_python(const DumpedFrame& frame) { return frame.kind == FrameKind::Python; }

class StackWriter {
 public:
  StackWriter(const Dump& dump, const std::string& indent, TextStyle style)
      : dump_(dump), indent_(indent), style_(style) {}

  std::string write(const Activity& activity) && {
    const Frames& frames = *activity.frames;
    // If the program is itself an installed package, the frames of that package are not folded.
    const DumpedFrame* relevant = most_relevant_frame(frames);
    const std::string_view own_package =
        relevant != nullptr && is_in_package(relevant->file) ? library_of(relevant->file) : "";
    const auto is_foldable = [&](const DumpedFrame& frame) {
      return !style_.full && frame.kind == FrameKind::Python &&
             (is_in_standard_library(frame.file) ||
              (is_in_package(frame.file) && library_of(frame.file) != own_package));
    };
    for (auto first = frames.begin(); first != frames.end();) {
      const auto folded = std::find_if(first, frames.end(), is_foldable);
      write_frames(first, folded);
      first = std::find_if_not(folded, frames.end(), is_foldable);
      // At the top of the stack, keep two library frames unfolded: the one that the program called, and the innermost.
      const bool is_top = first != folded && std::none_of(first, frames.end(), is_python);
      const auto begin = is_top && folded != frames.begin() ? folded + 1 : folded;
      const auto end = is_top ? std::max(begin, first - 1) : first;
      write_frames(folded, begin);
      end - begin < kFewestFolded ? write_frames(begin, end) : fold(begin, end);
      write_frames(end, first);
    }
    if (!activity.error.empty() || frames.empty())
      line("[" + (activity.error.empty() ? "no Python frames" : activity.error) + "]");
    return std::move(text_);
  }

 private:
  void line(const std::string& text) { text_.append(indent_).append(text) += '\n'; }

  void write_frame(const DumpedFrame& frame) {
    if (frame.kind != FrameKind::Python) {
      return line(
          printable(frame_text({frame.kind, frame.function, frame.file, kNoLine, frame.module}, frame.position.line)));
    }
    const auto shade = [&](const std::string& text) { return is_in_library(frame.file) ? style_.faint(text) : text; };
    const std::string number = frame.position.line < 0 ? "" : fmt::format(", line {}", frame.position.line);
    line(shade(fmt::format("File \"{}\"{}, in {}", printable(frame.file), number, printable(frame.function))));
    if (const std::string source = source_of(dump_, frame); !source.empty()) line("  " + shade(source));
    if (!frame.locals) return;
    for (const auto& [name, value] : *frame.locals) line(fmt::format("    {} = {}", printable(name), printable(value)));
  }

  void write_frames(Iterator from, Iterator last) {
    for (auto first = from; first != last;) {
      const auto end = std::find_if(first, last, [&](const DumpedFrame& frame) { return frame != *first; });
      const std::ptrdiff_t shown = style_.full ? end - first : std::min(end - first, kRepeatsShown);
      std::for_each(first, first + shown, [&](const DumpedFrame& frame) { write_frame(frame); });
      if (const std::ptrdiff_t more = end - first - shown; more > 0) {
        line(fmt::format("[Previous line repeated {} more time{}]", more, more == 1 ? "" : "s"));
      }
      first = end;
    }
  }

  void fold(Iterator first, Iterator last) {
    std::vector<std::string> libraries;
    for (auto frame = first; frame != last && libraries.size() <= kLibrariesNamed; ++frame) {
      const std::string library = printable(library_of(frame->file));
      if (std::count(libraries.begin(), libraries.end(), library) == 0) libraries.push_back(library);
    }
    if (libraries.size() > kLibrariesNamed) libraries.back() = "…";
    line(style_.faint(fmt::format("[{} frames in {}]", last - first, fmt::join(libraries, ", "))));
  }

  const Dump& dump_;
  const std::string& indent_;
  TextStyle style_;
  std::string text_;
};

}  // namespace

std::string stack_text(const Dump& dump, const Activity& activity, const std::string& indent, TextStyle style) {
  return StackWriter(dump, indent, style).write(activity);
}

}  // namespace pystack
