#include "target/page_cache.h"

#include <algorithm>
#include <utility>

namespace pystack {

const std::byte* PageCache::page(Address start) {
  if (keeps_viewed_ && viewed_.size() < kCapacity / kPage) viewed_.push_back(start);
  if (const auto known = offsets_.find(start); known != offsets_.end()) {
    late_views_ += known->second >= loaded_ ? 1 : 0;
    recent_[index_of(start)] = {start, known->second};
    return &bytes_[known->second];
  }
  if (start < kPage) return nullptr;
  if (used_ == kCapacity) forget();
  ++late_views_;
  bytes_.resize(std::max(bytes_.size(), used_ + page_size_));
  if (!target_.read_into(start, {&bytes_[used_], page_size_})) return nullptr;
  offsets_[start] = used_;
  return &bytes_[std::exchange(used_, used_ + page_size_)];
}

void PageCache::load(std::span<const Address> pages, std::size_t page_size) {
  forget();
  page_size_ = page_size;
  pages = pages.first(std::min(pages.size(), kCapacity / page_size_));
  loaded_ = used_ = pages.size() * page_size_;
  bytes_.resize(std::max(bytes_.size(), used_));
  requests_.clear();
  for (const Address start : pages) requests_.push_back({start, {&bytes_[requests_.size() * page_size_], page_size_}});
  if (requests_.empty() || !target_.read(requests_)) return;
  for (std::size_t index = 0; index < requests_.size(); ++index) {
    if (requests_[index].filled) offsets_[pages[index]] = index * page_size_;
  }
}

void PageCache::load_viewed(std::size_t page_size) {
  keeps_viewed_ = true;
  std::sort(viewed_.begin(), viewed_.end());
  viewed_.erase(std::unique(viewed_.begin(), viewed_.end()), viewed_.end());
  load(viewed_, page_size);
  viewed_.clear();
}

std::vector<Address> PageCache::pages() const {
  std::vector<Address> starts;
  starts.reserve(offsets_.size());
  for (const auto& [start, offset] : offsets_) starts.push_back(start);
  return starts;
}

const std::byte* PageCache::search(Address address, std::size_t size) {
  const std::size_t skipped = address & (page_size_ - 1);
  const std::byte* first = size <= kPage ? page(address - skipped) : nullptr;
  if (first == nullptr) return nullptr;
  if (skipped + size <= page_size_) return first + skipped;

  straddling_.assign(first + skipped, first + page_size_);
  while (straddling_.size() < size) {
    const std::byte* next = page(address + straddling_.size());
    if (next == nullptr) return nullptr;
    straddling_.insert(straddling_.end(), next, next + std::min(page_size_, size - straddling_.size()));
  }
  return straddling_.data();
}

Read<std::vector<std::byte>> PageCache::copy(Address address, std::size_t size) {
  std::vector<std::byte> bytes(size);
  if (size == 0) return bytes;
  if (size > kPage) {
    ++late_views_;
    TRY(target_.read_into(address, bytes));
  } else if (const std::byte* cached = view(address, size)) {
    std::copy_n(cached, size, bytes.begin());
  } else {
    return fail(Fault::Unmapped);
  }
  return bytes;
}

void PageCache::forget() {
  if (!offsets_.empty()) {
    offsets_.clear();
    recent_.fill({});
  }
  used_ = loaded_ = 0;
}

}  // namespace pystack
