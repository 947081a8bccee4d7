#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/address.h"
#include "base/integer_map.h"
#include "base/result.h"
#include "target/target.h"

namespace pystack {

// Reads the target a page at a time, and keeps the pages until `forget`. It serves walks whose addresses are not known
// in advance; `Mirror` serves those that repeat.
class PageCache {
 public:
  // When the cache holds this many bytes, it is emptied.
  static constexpr std::size_t kCapacity = 2 << 20;

  explicit PageCache(Target& target) : target_(target) {}

  // `size` bytes, at most `kPage` of them, or null if they cannot be read. Valid until the next call.
  const std::byte* view(Address address, std::size_t size) {
    const std::size_t skipped = address & (page_size_ - 1);
    const Recent& recent = recent_[index_of(address - skipped)];
    if (recent.start != address - skipped || skipped + size > page_size_) return search(address, size);
    late_views_ += recent.offset >= loaded_ ? 1 : 0;
    return &bytes_[recent.offset + skipped];
  }

  // Like `view`, but returns a copy, and has no limit on the size.
  Read<std::vector<std::byte>> copy(Address address, std::size_t size);

  void forget();

  // Also frees the cache's memory. For after a rare walk that is far larger than the usual ones.
  void release() {
    forget();
    bytes_ = std::vector<std::byte>();
  }

  // Empties the cache and loads these pages with one vectored read, so at almost one instant. It also sets the page
  // size, a power of two up to `kPage`: small pages cost less when a walk's objects lie far apart.
  void load(std::span<const Address> pages, std::size_t page_size);

  // Counts the views of pages that `load` did not read, and which therefore show a later instant.
  [[nodiscard]] std::uint64_t late_views() const { return late_views_; }

  // The start addresses of the cached pages.
  [[nodiscard]] std::vector<Address> pages() const;

  // Like `load`, for the pages that have been viewed since the last call. It serves walks that mostly repeat.
  void load_viewed(std::size_t page_size);

  [[nodiscard]] std::size_t page_size() const { return page_size_; }
  [[nodiscard]] Target& target() const { return target_; }

 private:
  // An entry of a small direct-mapped cache in front of `offsets_`. The initial `start` is odd, so it matches no page.
  struct Recent {
    Address start = 1;
    std::size_t offset = 0;
  };

  static std::size_t index_of(Address start) { return start * 0x9E3779B97F4A7C15ULL >> 59; }
  const std::byte* search(Address address, std::size_t size);
  const std::byte* page(Address start);

  Target& target_;
  IntegerMap<std::size_t> offsets_;  // Of each page in `bytes_`.
  std::array<Recent, 32> recent_;
  std::vector<std::byte> bytes_;
  std::vector<std::byte> straddling_;
  std::vector<ReadRequest> requests_;
  std::vector<Address> viewed_;  // Kept only once `load_viewed` has been called. It may hold a page several times.
  bool keeps_viewed_ = false;
  std::size_t page_size_ = kPage;
  std::size_t used_ = 0;  // How many of `bytes_` are in use. The first `loaded_` of them came from `load`.
  std::size_t loaded_ = 0;
  std::uint64_t late_views_ = 0;
};

// Reads one member of the structure at `address` through a PageCache or a Mirror. An absent member reads as zero.
template <class Memory, class T>
inline Read<T> get(Memory& memory, Address address, Field<T> field) {
  if (!field) return T{};
  const std::byte* bytes = memory.view(address + field.offset, sizeof(T));
  if (bytes == nullptr) return fail(Fault::Unmapped);
  return load<T>(bytes);
}

template <class Memory>
Read<Address> get_word(Memory& memory, Address address) {
  return get(memory, address, Field<Address>{0});
}

}  // namespace pystack
