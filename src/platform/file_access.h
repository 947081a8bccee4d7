#pragma once

#include "target/file_access.h"

namespace pystack::platform {

FileAccess file_access();

}  // namespace pystack::platform
