#pragma once

#include <cstdint>
#include <string_view>

namespace pystack::input {

enum class FileKind : std::uint8_t { Collapsed, Pprof, Html, Json, Pstats };

constexpr std::string_view kGiveReadableFile = "Give a pprof, HTML, speedscope, pstats or collapsed file.";

// Identifies a file by its first bytes, after gzip and UTF-16 decoding. For an unsupported kind, throws a Refusal that
// says what the file is.
FileKind kind_of_file(std::string_view head);

// Whether the start of the file has bytes that do not occur in text.
bool is_binary(std::string_view head);

}  // namespace pystack::input
