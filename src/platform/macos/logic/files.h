#pragma once

#include <optional>
#include <string>

#include "platform/macos/logic/kernel.h"
#include "platform/posix/files.h"
#include "platform/source_files.h"

// Opening the files that a target names, whatever they turn out to be.
namespace pystack::platform::macos {

// The error is the bare reason, such as "it is a folder".
using Opened = tl::expected<SourceFiles::Found, std::string>;

// As `FileAccess::open_regular`, but only if that reader could open it.
Opened open_under(const std::string& root, const std::string& path, const Reader& reader = {});

// Like `open_under`, but resolves the path as a process with this root and working folder would.
Opened open_as_process(const Folders& folders, const std::string& path, const Reader& reader = {});

// The macOS implementations of the functions in "platform/source_files.h".
std::optional<SourceFiles> source_files_of(Kernel& kernel, Pid pid);
Result<SourceFiles> source_files_under(const std::string& folder);

}  // namespace pystack::platform::macos
