#include "snapshot/source_lines.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxFileSize = 16 << 20;
constexpr std::size_t kMaxFiles = 4096;
constexpr std::size_t kMaxLineLength = 160;

std::string read_start(std::FILE* file) {
  std::string content;
  std::array<char, 1 << 16> block;
  for (std::size_t size = 0;
       content.size() < kMaxFileSize && (size = std::fread(block.data(), 1, block.size(), file)) > 0;) {
    content.append(block.data(), size);
  }
  return content;
}

std::string shortened(std::string_view line) {
  constexpr std::string_view kBlanks = " \t\f";
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlanks)));
  line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
  std::string_view rest = line;
  for (std::size_t count = 0; count < kMaxLineLength && !rest.empty(); ++count) take_code_point(rest);
  return std::string(line.substr(0, line.size() - rest.size())) + (rest.empty() ? "" : "…");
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
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (content.starts_with(kByteOrderMark)) content.remove_prefix(kByteOrderMark.size());
  auto wanted = lines.begin();
  for (std::int32_t number = 1; wanted != lines.end() && !content.empty(); ++number) {
    const std::string_view line(content.begin(), std::find_if(content.begin(), content.end(),
                                                              [](char next) { return next == '\n' || next == '\r'; }));
    if (number == wanted->first) (wanted++)->second = shortened(line);
    content.remove_prefix(line.size());
    content.remove_prefix(content.starts_with("\r\n") ? 2 : std::min<std::size_t>(content.size(), 1));
  }
}

void read_source_lines(const Target& target, SourceLines& lines) {
  std::size_t files = 0;
  for (auto& [path, wanted] : lines) {
    if (++files > kMaxFiles) break;
    if (const File file = target.open_path(path)) pick_lines(read_start(file.get()), wanted);
  }
}

}  // namespace pystack
