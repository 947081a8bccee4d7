#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "base/address.h"
#include "target/page_cache.h"

namespace pystack {

// An executable or a library as the target has loaded it. Lookups return an address in the target, or 0.
class Image {
 public:
  Image() = default;
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  virtual ~Image() = default;

  // Finds a symbol that the image exports to the dynamic linker. This needs only the target's memory.
  [[nodiscard]] virtual Address find_exported(std::string_view symbol) const = 0;

  // The address and size of the image's writable data.
  [[nodiscard]] virtual std::pair<Address, std::size_t> writable_data() const = 0;

  // Finds a section, named without a prefix such as ELF's dot, or else a symbol in the file's own symbol table.
  [[nodiscard]] virtual Address find_in_file(std::string_view section, std::string_view symbol) const = 0;
};

// Both arguments must outlive the image. Fails with File if the mapping is not an image, and with Unsupported if it is
// one that we cannot read. The message is then a phrase such as "a 32-bit program".
Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file);

}  // namespace pystack
