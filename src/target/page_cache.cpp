#include "target/page_cache.h"

#include <algorithm>

namespace pystack {
namespace {

// A walk that touches more than this starts over with an empty cache.
constexpr std::size_t kMaxPages = 512;

}  // namespace

const std::byte* PageCache::page(Address start) {
  if (const auto known = offsets_.find(start); known != offsets_.end()) return &bytes_[known->second];
  if (offsets_.size() == kMaxPages) forget();
  const std::size_t offset = offsets_.size() * kPage;
  bytes_.resize(std::max(bytes_.size(), offset + kPage));
  if (start == 0 || !target_.read_into(start, {&bytes_[offset], kPage})) return nullptr;
  offsets_[start] = offset;
  return &bytes_[offset];
}

const std::byte* PageCache::view(Address address, std::size_t size) {
  const std::size_t skipped = address % kPage;
  const std::byte* first = size <= kPage ? page(address - skipped) : nullptr;
  if (first == nullptr) return nullptr;
  if (skipped + size <= kPage) return first + skipped;

  straddling_.assign(first + skipped, first + kPage);
  const std::byte* second = page(address - skipped + kPage);
  if (second == nullptr) return nullptr;
  straddling_.insert(straddling_.end(), second, second + (skipped + size - kPage));
  return straddling_.data();
}

Read<std::vector<std::byte>> PageCache::copy(Address address, std::size_t size) {
  std::vector<std::byte> bytes(size);
  if (size == 0 || size > kPage) {
    TRY(target_.read_into(address, bytes));
  } else if (const std::byte* cached = view(address, size)) {
    std::copy_n(cached, size, bytes.begin());
  } else {
    return fail(Fault::Unmapped);
  }
  return bytes;
}

void PageCache::forget() {
  if (!offsets_.empty()) offsets_.clear();
}

}  // namespace pystack
