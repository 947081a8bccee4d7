#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

// Names from the target are kept in UTF-8, extended to the lone surrogates that a Python string may hold.
namespace pystack {

constexpr bool is_surrogate(char32_t code_point) { return code_point >= 0xD800 && code_point <= 0xDFFF; }

void append_code_point(std::string& text, char32_t code_point);

// Removes the first code point from `text`, which must not be empty. An invalid byte becomes a lone surrogate, as with
// Python's "surrogateescape" error handler.
char32_t take_code_point(std::string_view& text);

// Valid UTF-8 on one line, safe for a terminal and for XML: control characters, surrogates and the ASCII characters
// in `also` become escapes such as `\x1b` and `\udcff`.
std::string printable(std::string_view text, std::string_view also = {});

// Formats a count with thousands separators: "12,345".
std::string with_commas(unsigned long long count);

// A number of bytes, such as "512 B", "3.5 KiB" or "1,204.0 MiB".
std::string size_text(double bytes);

// Names the first of `total` items, and counts the others: "a, b, c and 9,995 more". `name_of` gets the indexes from 0,
// in order, and only those of the items that are named.
std::string abridged_list(std::size_t total, std::size_t most_named,
                          const std::function<std::string(std::size_t)>& name_of);

}  // namespace pystack
