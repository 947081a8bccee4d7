#pragma once

#include <optional>
#include <string>

#include "platform/macos/logic/kernel.h"
#include "platform/posix/files.h"
#include "platform/source_files.h"

// Opening the files that a target names, whatever they turn out to be.
namespace pystack::platform::macos {

// A failure is the bare reason.
using Opened = tl::expected<SourceFiles::Found, std::string>;

// As `FileAccess::open_regular`, but only if that reader could open it.
Opened open_under(const std::string& root, const std::string& path, const Reader& reader = {});

// The same for a path as a process with those folders would resolve it.
Opened open_as_process(const Folders& folders, const std::string& path, const Reader& reader = {});

// As those of "platform/source_files.h".
std::optional<SourceFiles> source_files_of(Kernel& kernel, Pid pid);
Result<SourceFiles> source_files_under(const std::string& folder);

}  // namespace pystack::platform::macos
