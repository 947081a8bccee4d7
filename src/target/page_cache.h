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

// Reads the target a page at a time and keeps the pages until `forget`, for walks that nobody could plan.
class PageCache {
 public:
  // A walk that touches more bytes starts over with an empty cache.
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

  // Bytes of any length.
  Read<std::vector<std::byte>> copy(Address address, std::size_t size);

  void forget();

  // Starts anew with these pages, which one call reads at almost one instant. From then on, a page is as many bytes as
  // `page_size`, a power of two up to `kPage`: small ones cost less where the objects of a walk lie far apart.
  void load(std::span<const Address> pages, std::size_t page_size);

  // How many views so far have been of other pages than the loaded ones.
  [[nodiscard]] std::uint64_t late_views() const { return late_views_; }

  // Those that it has now.
  [[nodiscard]] std::vector<Address> pages() const;

  [[nodiscard]] std::size_t page_size() const { return page_size_; }
  [[nodiscard]] Target& target() const { return target_; }

 private:
  // A shortcut to a page that was looked at lately. It starts as none, since no page starts at an odd address.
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
  std::size_t page_size_ = kPage;
  std::size_t used_ = 0;  // Of `bytes_`.
  std::size_t loaded_ = 0;
  std::uint64_t late_views_ = 0;
};

// One member of the structure at `address`, out of a PageCache or a Mirror. An absent member reads as zero.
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
