#pragma once

#include <optional>
#include <string>

#include "image/image.h"

// What the folder of each format provides. The build names the format of the system that it is for.
namespace pystack::PYSTACK_IMAGE_FORMAT {

// As `pystack::open_image`.
Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file);

// Nothing if the symbol is not mangled.
std::optional<std::string> demangle(const std::string& symbol);

}  // namespace pystack::PYSTACK_IMAGE_FORMAT

namespace pystack {
namespace host_format = PYSTACK_IMAGE_FORMAT;
}
