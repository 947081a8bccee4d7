#pragma once

#include <string_view>

#include "platform/posix/files.h"

// Works out what another user may do with a file. The kernel's access(2) answers only for the calling user.
namespace pystack::platform {

// The user, groups and privilege of a process, from the text of its /proc/PID/status.
Reader reader_in(std::string_view status);

// Like `Reader::may`, but honours the file's access control list too. `status` is the result of stat on `path`.
bool has_right(const Reader& reader, mode_t right, const struct stat& status, const std::string& path);

}  // namespace pystack::platform
