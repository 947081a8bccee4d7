#pragma once

#include <string>
#include <string_view>

#include "input/byte_source.h"
#include "profile/profile.h"

// One reader for each format. They throw a Refusal.
namespace pystack::input {

// `head` is what has been taken from `rest` already.
Profile read_collapsed(std::string head, ByteSource& rest);

// The bytes are not gzipped.
Profile read_pprof(std::string_view bytes);

Profile read_html(std::string_view page);

}  // namespace pystack::input
