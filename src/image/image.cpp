#include "image/image.h"

#include "image/host_format.h"

namespace pystack {

Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file) {
  return host_format::open_image(memory, file);
}

}  // namespace pystack
