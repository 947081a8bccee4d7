#pragma once

#include <string_view>

#include "platform/posix/files.h"

// What another user may do with a file, which the kernel tells only to that user.
namespace pystack::platform {

// The user of a process, from its `status` file.
Reader reader_in(std::string_view status);

// As `Reader::may`, but an access control list counts too. `path` leads to the file that has this status.
bool has_right(const Reader& reader, mode_t right, const struct stat& status, const std::string& path);

}  // namespace pystack::platform
