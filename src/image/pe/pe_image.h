#pragma once

#include <optional>
#include <string>

#include "image/image.h"

// The functions of image/host_format.h for Windows. They are declared here too, so that other systems can test them.
namespace pystack::pe {

Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file);

// The qualified name in a symbol of MSVC's C++, such as `?run@Pool@net@@QEAAXH@Z`. Nothing if it has another form.
std::optional<std::string> demangle(const std::string& symbol);

}  // namespace pystack::pe
