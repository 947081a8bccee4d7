#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/address.h"
#include "base/result.h"
#include "target/page_cache.h"

namespace pystack {

// A local copy of the address ranges that one reader keeps using, refreshed by a `Batch`. The set of ranges, called the
// plan, adapts: a `view` outside it reads the target directly and adds its range, and ranges that go unused are
// dropped.
class Mirror {
 public:
  // A range is dropped after `kept_unused` refreshes without use.
  explicit Mirror(PageCache& pages, std::uint64_t kept_unused = 32) : pages_(&pages), kept_unused_(kept_unused) {}

  // `size` bytes, at most `kPage` of them, or null if they cannot be read. Valid until the next read of the target.
  const std::byte* view(Address address, std::size_t size) {
    if (hint_ >= ranges_.size() || !ranges_[hint_].holds(address, size)) return search(address, size);
    return use(ranges_[hint_], address, size);
  }

  // The copied bytes from `address` to the end of its range, or empty if no range holds `address`. This does not mark
  // them as used; only `view` does.
  [[nodiscard]] std::span<const std::byte> rest_from(Address address) const;

  // Like `view`, but returns null unless the bytes are in the copy. It neither reads the target nor marks them as used.
  [[nodiscard]] const std::byte* peek(Address address, std::size_t size) const;

  // Which ranges a refresh copies before all others, and which one after them, each by an address in it.
  struct Order {
    std::array<Address, 3> first{};
    Address last = 0;
  };
  void set_order(const Order& order) { order_ = order; }

  // Adds these bytes, at most `kPage` of them, to the plan without reading them now.
  void plan(Address address, std::size_t size);

  // Empties the plan.
  void clear();

  [[nodiscard]] bool is_empty() const { return ranges_.empty() && misses_.empty(); }

  // For one-off reads, which should not join the plan.
  [[nodiscard]] PageCache& pages() const { return *pages_; }

  // Whether a `view` since the last refresh had to read the target directly, and so shows a later instant than the
  // copy.
  [[nodiscard]] bool missed() const { return !misses_.empty(); }

 private:
  friend class Batch;

  struct Range {
    Address begin = 0;
    Address end = 0;
    std::size_t offset = 0;  // In `bytes_`.
    Address used_begin = 0;  // The part that was viewed since the last trim.
    Address used_end = 0;
    std::uint64_t keep_until = 0;  // The value of `refreshes_` after which it is dropped.

    [[nodiscard]] bool holds(Address address, std::size_t size) const {
      return address >= begin && address < end && size <= end - address;
    }
  };

  const std::byte* use(Range& range, Address address, std::size_t size) {
    range.used_begin = std::min(range.used_begin, address);
    range.used_end = std::max(range.used_end, address + size);
    range.keep_until = refreshes_ + kept_unused_;
    return &bytes_[range.offset + (address - range.begin)];
  }

  const std::byte* search(Address address, std::size_t size);
  [[nodiscard]] std::size_t index_of(Address address, std::size_t size) const;
  void update_plan();

  PageCache* pages_;
  std::uint64_t kept_unused_;
  std::vector<Range> ranges_;  // Sorted, and not overlapping.
  std::vector<Range> misses_;
  std::vector<std::byte> bytes_;
  Order order_;
  std::size_t hint_ = 0;
  std::uint64_t refreshes_ = 0;
};

// Refreshes several mirrors with one vectored read, in the order in which they were added.
class Batch {
 public:
  explicit Batch(PageCache& pages) : pages_(pages) {}

  void add(Mirror& mirror) { mirrors_.push_back(&mirror); }

  // Reads all mirrors, and then leaves the batch and the page cache empty. Fails only with ProcessGone or Denied.
  Read<void> read();

 private:
  void request(Mirror& mirror);

  PageCache& pages_;
  std::vector<Mirror*> mirrors_;
  std::vector<ReadRequest> requests_;
  std::vector<Mirror::Range*> requested_;
};

}  // namespace pystack
