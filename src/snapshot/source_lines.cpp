#include "snapshot/source_lines.h"

#include <algorithm>

#include "base/source_text.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxFileSize = 16 << 20;
constexpr std::size_t kMaxFiles = 4096;
constexpr std::size_t kMaxLineLength = 160;

std::string shortened(std::string_view line) {
  constexpr std::string_view kBlanks = " \t\f";
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlanks)));
  return cut_to(line.substr(0, line.find_last_not_of(kBlanks) + 1), kMaxLineLength);
}

}  // namespace

SourceLines lines_of(const Dump& dump) {
  SourceLines lines;
  IntegerMap<bool> seen;
  const auto add = [&](const Activity& activity) {
    if (!seen.try_emplace(reinterpret_cast<std::uintptr_t>(activity.frames.get())).second) return;
    for (const DumpedFrame& frame : *activity.frames) {
      // A name in angle brackets, such as `<string>`, is no file's.
      if (frame.kind == FrameKind::Python && frame.position.line > 0 && !frame.file.starts_with('<'))
        lines[frame.file][frame.position.line];
    }
  };
  std::for_each(dump.threads.begin(), dump.threads.end(), add);
  std::for_each(dump.tasks.begin(), dump.tasks.end(), add);
  return lines;
}

void pick_lines(std::string_view content, SourceLines::mapped_type& lines) {
  content = without_byte_order_mark(content);
  auto wanted = lines.begin();
  for (std::int32_t number = 1; wanted != lines.end() && !content.empty(); ++number) {
    const std::string_view line = take_source_line(content);
    if (number == wanted->first) (wanted++)->second = shortened(line);
  }
}

void read_source_lines(const Target& target, SourceLines& lines) {
  std::size_t files = 0;
  for (auto& [path, wanted] : lines) {
    if (++files > kMaxFiles) break;
    if (const File file = target.open_path(path)) pick_lines(read_up_to(file.get(), kMaxFileSize), wanted);
  }
}

}  // namespace pystack
