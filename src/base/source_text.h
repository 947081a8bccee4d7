#pragma once

#include <cstdio>
#include <string>
#include <string_view>

// Lines of a file of source, however it was saved.
namespace pystack {

// At most `limit` bytes, from where the file stands.
std::string read_up_to(std::FILE* file, std::size_t limit);

inline std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

// Removes the first line from `text`, with its end: "\n", "\r\n" or "\r".
std::string_view take_source_line(std::string_view& text);

// Its first `length` code points, and "…" if it has more.
std::string cut_to(std::string_view text, std::size_t length);

}  // namespace pystack
