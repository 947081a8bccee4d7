#pragma once

#include <optional>
#include <string>

#include "image/image.h"

// What the subfolder of each executable format provides. The build selects the format of its target system.
namespace pystack::PYSTACK_IMAGE_FORMAT {

// As `pystack::open_image`.
Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file);

// Nothing if the symbol is not mangled.
std::optional<std::string> demangle(const std::string& symbol);

}  // namespace pystack::PYSTACK_IMAGE_FORMAT

namespace pystack {
namespace host_format = PYSTACK_IMAGE_FORMAT;
}
