#pragma once

#include <string>
#include <vector>

#include "target/target.h"

namespace pystack::platform::macos {

struct LoadedImage {
  MappedFile file;  // Its `__TEXT` segment, which begins with its header.
  bool is_for_our_cpu = false;
};

// The programs and libraries in dyld's `dyld_all_image_infos` at `list`, and dyld itself, in rising order and without
// overlaps. Fails with Malformed while dyld changes the list, or has not filled it yet.
Read<std::vector<LoadedImage>> read_images(Target& target, Address list);

}  // namespace pystack::platform::macos
