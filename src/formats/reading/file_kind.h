#pragma once

#include <cstdint>
#include <string_view>

namespace pystack::input {

enum class FileKind : std::uint8_t { Collapsed, Pprof, Html, Json };

constexpr std::string_view kGiveReadableFile = "Give a pprof, HTML, speedscope or collapsed file.";

// By the first bytes, after gzip and UTF-16 are undone. For a kind that we do not read, it throws a Refusal that says
// what the file is.
FileKind kind_of_file(std::string_view head);

// Whether it has a byte that text does not, near its start.
bool is_binary(std::string_view head);

}  // namespace pystack::input
