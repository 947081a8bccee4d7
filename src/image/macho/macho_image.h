#pragma once

#include <optional>
#include <string>

#include "image/image.h"

// As in "image/host_format.h", which declares these only where Mach-O is the system's format.
namespace pystack::macho {

// NOLINTBEGIN(readability-redundant-declaration)
Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file);
std::optional<std::string> demangle(const std::string& symbol);
// NOLINTEND(readability-redundant-declaration)

}  // namespace pystack::macho
