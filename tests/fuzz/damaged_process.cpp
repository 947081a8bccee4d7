#include "fuzz/damaged_process.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace pystack::fuzz {
namespace {

struct Order {
  std::uint32_t word;
  std::uint16_t argument;
  std::uint8_t kind;
  std::uint8_t first_read;  // Most values stand for the first.
};

std::uint64_t damaged(Original& original, std::size_t index, const Order& order) {
  const std::vector<Address>& words = original.words();
  const std::uint64_t value = original.word(words[index]);
  const auto small = std::uint64_t{(order.argument & 0xFFU) ^ 0x80U} - 0x80;  // Its low byte, with a sign.
  const unsigned shift = (order.argument >> 8U) % 8 * 8;
  switch (order.kind % 8) {
    case 0: return small;
    case 1: return value + small;
    case 2: return value + small * 16;  // A neighbour of the same kind.
    case 3: return value ^ std::uint64_t{1} << order.argument % 64;
    case 4: return (value & ~(std::uint64_t{0xFF} << shift)) | (small & 0xFF) << shift;
    case 5: return words[index] - order.argument % 32 * kWord;  // The object itself, for a cycle.
    case 6: return original.word(words[(index + small) % words.size()]);
    default: return original.word(words[order.argument * words.size() >> 16]);
  }
}

}  // namespace

const Original::Page* Original::page(Address start) {
  if (const auto known = pages_.find(start); known != pages_.end()) return known->second.get();
  auto page = std::make_unique<Page>();
  return process_->read_into(start, *page) ? (pages_[start] = std::move(page)).get() : nullptr;
}

void Original::note_read(Address address, std::size_t size) {
  // Of a run of zeros, most is unused memory.
  std::uint64_t last = 1;
  for (Address next = address / kWord * kWord; is_learning_ && next < address + size; next += kWord) {
    if (std::exchange(last, word(next)) != 0 || last != 0) words_.push_back(next);
  }
}

void Original::end_learning() {
  is_learning_ = false;
  std::sort(words_.begin(), words_.end());
  words_.erase(std::unique(words_.begin(), words_.end()), words_.end());
}

DamagedProcess::DamagedProcess(Original& original, std::span<const std::byte> changes) : original_(original) {
  for (; changes.size() >= sizeof(Order); changes = changes.subspan(sizeof(Order))) {
    const auto order = load<Order>(changes.data());
    const std::size_t index = order.word % original.words().size();
    changes_[original.words()[index]] = {damaged(original, index, order),
                                         std::max<std::size_t>(order.first_read, 128) * 2 - 256};
  }
}

bool DamagedProcess::copy(const ReadRequest& request) {
  const Address end = request.address + request.into.size();
  if (end < request.address) return false;
  for (Address next = request.address, stop = 0; next < end; next = stop) {
    const Original::Page* page = original_.page(next / kPage * kPage);
    if (page == nullptr) return false;
    stop = std::min(end, next / kPage * kPage + kPage);
    std::memcpy(&request.into[next - request.address], &(*page)[next % kPage], stop - next);
  }
  original_.note_read(request.address, request.into.size());
  for (auto next = changes_.lower_bound(request.address / kWord * kWord); next != changes_.end() && next->first < end;
       ++next) {
    if (next->second.first_read > reads_) continue;
    for (Address at = std::max(next->first, request.address); at < std::min(next->first + kWord, end); ++at) {
      request.into[at - request.address] = static_cast<std::byte>(next->second.value >> 8 * (at % kWord));
    }
  }
  if (misread_ >= request.address && misread_ + kWord <= end)
    std::memset(&request.into[std::exchange(misread_, 0) - request.address], 0, kWord);
  return true;
}

Read<void> DamagedProcess::read(std::span<ReadRequest> requests) {
  for (ReadRequest& request : requests) request.filled = copy(request);
  ++reads_;
  return {};
}

}  // namespace pystack::fuzz
