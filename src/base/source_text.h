#pragma once

#include <cstdio>
#include <string>
#include <string_view>

// Splits source files into lines, whatever their line endings.
namespace pystack {

// Reads at most `limit` bytes from the file's current position.
std::string read_up_to(std::FILE* file, std::size_t limit);

inline std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

// Removes the first line from `text`, with its end: "\n", "\r\n" or "\r".
std::string_view take_source_line(std::string_view& text);

// The first `length` code points of the text, followed by "…" if there were more.
std::string cut_to(std::string_view text, std::size_t length);

}  // namespace pystack
