#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "base/address.h"
#include "target/page_cache.h"

namespace pystack {

// An executable or a library as the target has loaded it. Look-ups give an address in the target, or null.
class Image {
 public:
  Image() = default;
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  virtual ~Image() = default;

  // A symbol that it defines for the dynamic linker. This needs only the target's memory.
  [[nodiscard]] virtual Address find_exported(std::string_view symbol) const = 0;

  // Its variables: the address and the size.
  [[nodiscard]] virtual std::pair<Address, std::size_t> writable_data() const = 0;

  // A section, named without the format's prefix; failing that, a symbol of the file's own table.
  [[nodiscard]] virtual Address find_in_file(std::string_view section, std::string_view symbol) const = 0;
};

// The image refers to both arguments. Fails with Unsupported, and the kind of program as the message, if it is one
// that we cannot read; with File if what is mapped there is no image.
Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file);

}  // namespace pystack
