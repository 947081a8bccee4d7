#pragma once

#include <string>
#include <string_view>

#include "formats/read_profile.h"
#include "formats/reading/byte_source.h"
#include "profile/profile.h"

// One reader for each format. They throw a Refusal.
namespace pystack::input {

// `head` holds the bytes that were already read from `rest`.
Profile read_collapsed(std::string head, ByteSource& rest, Warnings& warnings);

// The bytes are not gzipped.
Profile read_pprof(std::string_view bytes, Warnings& warnings);

Profile read_pstats(std::string_view bytes, Warnings& warnings);

Profile read_html(std::string_view page, Warnings& warnings);

Profile read_speedscope(std::string_view json, Warnings& warnings);

}  // namespace pystack::input
