#include "target/mirror.h"

#include <utility>

namespace pystack {
namespace {

// Ranges this close are merged, since copying the gap costs less than one more iovec. The gap is smaller than a page,
// so it cannot contain unmapped memory.
constexpr std::size_t kMaxGap = kPage - 1;

// A new range is dropped after this many refreshes without use. Many are never needed again, such as the frame of a
// short-lived coroutine.
constexpr std::uint64_t kKeptAfterMiss = 4;

// After this many refreshes, each range shrinks to the part that was viewed.
constexpr std::uint64_t kTrimPeriod = 1024;

}  // namespace

std::size_t Mirror::index_of(Address address, std::size_t size) const {
  const auto after = std::upper_bound(ranges_.begin(), ranges_.end(), address,
                                      [](Address wanted, const Range& range) { return wanted < range.begin; });
  if (after == ranges_.begin() || !after[-1].holds(address, size)) return ranges_.size();
  return static_cast<std::size_t>(after - ranges_.begin()) - 1;
}

std::span<const std::byte> Mirror::rest_from(Address address) const {
  const std::size_t index = index_of(address, 1);
  if (index == ranges_.size()) return {};
  const Range& range = ranges_[index];
  return {&bytes_[range.offset + (address - range.begin)], range.end - address};
}

const std::byte* Mirror::peek(Address address, std::size_t size) const {
  const std::span<const std::byte> rest = rest_from(address);
  return rest.size() >= size ? rest.data() : nullptr;
}

const std::byte* Mirror::search(Address address, std::size_t size) {
  if (const std::size_t index = index_of(address, size); index < ranges_.size()) {
    hint_ = index;
    return use(ranges_[index], address, size);
  }
  const std::byte* bytes = pages_->view(address, size);
  if (bytes != nullptr) plan(address, size);
  return bytes;
}

void Mirror::plan(Address address, std::size_t size) {
  misses_.push_back({address, address + size, 0, address, address + size, refreshes_ + kKeptAfterMiss});
}

void Mirror::clear() {
  ranges_.clear();
  misses_.clear();
}

void Mirror::update_plan() {
  ++refreshes_;
  std::erase_if(ranges_, [&](const Range& range) { return range.keep_until < refreshes_; });
  if (refreshes_ % kTrimPeriod == 0) {
    for (Range& range : ranges_) {
      range.offset += range.used_begin - range.begin;
      range.begin = range.used_begin;
      range.end = range.used_end;
      std::swap(range.used_begin, range.used_end);
    }
  }
  if (misses_.empty()) return;

  misses_.insert(misses_.end(), ranges_.begin(), ranges_.end());
  std::sort(misses_.begin(), misses_.end(), [](const Range& a, const Range& b) { return a.begin < b.begin; });
  ranges_.clear();
  for (const Range& next : misses_) {
    if (ranges_.empty() || next.begin > ranges_.back().end + kMaxGap) {
      ranges_.push_back(next);
      continue;
    }
    Range& last = ranges_.back();
    last.end = std::max(last.end, next.end);
    last.used_begin = std::min(last.used_begin, next.used_begin);
    last.used_end = std::max(last.used_end, next.used_end);
    last.keep_until = std::max(last.keep_until, next.keep_until);
  }
  // The first walk of a stack misses on every frame. With thousands of threads, keeping that capacity would waste
  // memory.
  constexpr std::size_t kFewMisses = 16;
  misses_.clear();
  if (misses_.capacity() > kFewMisses) misses_.shrink_to_fit();

  std::size_t size = 0;
  for (Range& range : ranges_) range.offset = std::exchange(size, size + (range.end - range.begin));
  bytes_.resize(size);
}

void Batch::request(Mirror& mirror) {
  const auto add = [&](Mirror::Range& range) {
    requests_.push_back({range.begin, {&mirror.bytes_[range.offset], range.end - range.begin}});
    requested_.push_back(&range);
  };
  const std::size_t none = mirror.ranges_.size();
  const auto index_of = [&](Address address) { return address == 0 ? none : mirror.index_of(address, 1); };
  const std::size_t first = index_of(mirror.order_.first[0]);
  const std::size_t second = index_of(mirror.order_.first[1]);
  const std::size_t third = index_of(mirror.order_.first[2]);
  const std::size_t last = index_of(mirror.order_.last);
  const auto is_early = [&](std::size_t index) { return index == first || index == second || index == third; };
  if (first != none) add(mirror.ranges_[first]);
  if (second != none && second != first) add(mirror.ranges_[second]);
  if (third != none && third != first && third != second) add(mirror.ranges_[third]);
  for (std::size_t index = 0; index < none; ++index) {
    if (!is_early(index) && index != last) add(mirror.ranges_[index]);
  }
  if (last != none && !is_early(last)) add(mirror.ranges_[last]);
}

Read<void> Batch::read() {
  requests_.clear();
  requested_.clear();
  for (Mirror* mirror : mirrors_) {
    mirror->update_plan();
    request(*mirror);
  }
  mirrors_.clear();
  pages_.forget();
  const Read<void> outcome = pages_.target().read(requests_);
  for (std::size_t index = 0; index < requests_.size(); ++index) {
    if (!requests_[index].filled) *requested_[index] = {requests_[index].address, requests_[index].address};
  }
  return outcome;
}

}  // namespace pystack
