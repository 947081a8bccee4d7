#include "base/source_text.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace pystack {

std::string read_up_to(std::FILE* file, std::size_t limit) {
  std::string content;
  std::array<char, 1 << 16> block;
  for (std::size_t size = block.size(); size == block.size() && content.size() < limit;) {
    size = std::fread(block.data(), 1, std::min(block.size(), limit - content.size()), file);
    content.append(block.data(), size);
  }
  return content;
}

std::string_view take_source_line(std::string_view& text) {
  const std::string_view line(
      text.begin(), std::find_if(text.begin(), text.end(), [](char next) { return next == '\n' || next == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

std::string cut_to(std::string_view text, std::size_t length) {
  std::string_view rest = text;
  for (; length > 0 && !rest.empty(); --length) take_code_point(rest);
  return std::string(text.substr(0, text.size() - rest.size())) + (rest.empty() ? "" : "…");
}

}  // namespace pystack
